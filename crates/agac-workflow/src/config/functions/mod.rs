//! Finds a project's Python functions by reading its tool files, without running them. Each
//! function gets a digest of its file and that file's imports, so that an edit makes stored results
//! stale.

mod outline;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use agac_base::diagnostic::{
    Code, Finding, SourceFile, Span, SpannedText, closest_name, quoted_list,
};
use agac_base::digest::DigestBuilder;

use self::outline::PythonOutline;
use super::files::{display_path, file_stem, is_non_source_dir, lowercase_extension};
use super::project::Project;
use crate::plan::PythonFunction;

/// The Python functions in a workflow's tool folders. It reads nothing until a function is looked
/// for.
pub struct FunctionCatalog {
    root: PathBuf,
    pub folders: Vec<PathBuf>,
    /// The Python files in the folders.
    files: OnceCell<Vec<PathBuf>>,
    /// The files that have been read, with `None` for an unreadable file.
    modules: RefCell<HashMap<PathBuf, Option<Rc<PythonModule>>>>,
    /// The functions that have been looked up.
    used_functions: RefCell<Vec<PythonFunction>>,
    /// The bytes of each file that a used function's digest covers.
    sources: RefCell<BTreeMap<PathBuf, Arc<[u8]>>>,
}

struct PythonModule {
    path: PathBuf,
    bytes: Arc<[u8]>,
    file: Arc<SourceFile>,
    outline: PythonOutline,
}

/// A function with a decorator of `agent_actions`.
pub struct DecoratedFunction {
    pub name: SpannedText,
    /// The text between the decorator's brackets.
    pub(crate) decorator_arguments: SpannedText,
    module: Rc<PythonModule>,
}

impl DecoratedFunction {
    /// Returns the function's signature and docstring, as they are written.
    pub fn signature_and_docstring(&self) -> (String, String) {
        outline::signature_and_docstring(&self.module.file.text[self.name.span.range.end..])
    }
}

impl FunctionCatalog {
    pub fn new(project: &Project, folders: Vec<PathBuf>) -> Self {
        Self {
            root: project.root.clone(),
            folders,
            files: OnceCell::new(),
            modules: RefCell::default(),
            used_functions: RefCell::default(),
            sources: RefCell::default(),
        }
    }

    /// Returns every function that has been looked up, once each.
    pub(crate) fn used_functions(&self) -> Vec<PythonFunction> {
        self.used_functions.borrow().clone()
    }

    /// Returns the files that the digests of the used functions cover, as they were read.
    pub fn sources(&self) -> BTreeMap<PathBuf, Arc<[u8]>> {
        self.sources.borrow().clone()
    }

    /// Returns the functions with this decorator, in order of file.
    pub fn functions_with_decorator(&self, decorator: &str) -> Vec<DecoratedFunction> {
        let modules = self.python_files().iter().filter(|path| !is_private_or_test(path));
        let mut found = Vec::new();
        for module in modules.filter_map(|path| self.load_module(path)) {
            for definition in &module.outline.definitions {
                let matching =
                    definition.decorators.iter().filter(|applied| applied.name == decorator);
                found.extend(matching.map(|applied| DecoratedFunction {
                    name: module.text(&definition.name),
                    decorator_arguments: module.text(&applied.arguments),
                    module: module.clone(),
                }));
            }
        }
        found
    }

    /// Finds the function `name`, ignoring case, among the functions with this decorator. If `name`
    /// is `module.function`, the module is ignored.
    pub fn find(&self, decorator: &str, name: &SpannedText) -> Result<PythonFunction, Finding> {
        let wanted = name.value.trim().rsplit('.').next().unwrap_or_default();
        let all = self.functions_with_decorator(decorator);
        let mut found: Vec<_> = all
            .iter()
            .filter(|function| function.name.value.eq_ignore_ascii_case(wanted))
            .collect();
        // Two definitions in one file are not ambiguous, since Python uses the later one.
        found.dedup_by_key(|function| &function.module.path);
        match found[..] {
            [function] => Ok(self.resolve_decorated(function)),
            [] => {
                let names = all.iter().map(|function| function.name.value.as_str());
                let message = format!("no function with `@{decorator}` is named `{wanted}`");
                let hint =
                    self.missing_function_hint(decorator, wanted, closest_name(wanted, names));
                Err(Code::MissingFunction.error_at(&name.span, message).with_hint(hint))
            }
            _ => {
                let files =
                    quoted_list(found.iter().map(|function| function.module.file.path.as_str()));
                let message = format!("`{wanted}` is defined in several files: {files}");
                Err(Code::AmbiguousFile
                    .error_at(&name.span, message)
                    .with_hint_text("rename all but one"))
            }
        }
    }

    fn missing_function_hint(
        &self,
        decorator: &str,
        wanted: &str,
        suggestion: Option<&str>,
    ) -> String {
        let mut modules = self.python_files().iter().filter_map(|path| self.load_module(path));
        match (modules.find(|module| module.defines(wanted)), suggestion) {
            (Some(module), _) if is_private_or_test(&module.path) => {
                format!(
                    "rename {}: files that start with `_` or `test_` are passed over",
                    module.file.path
                )
            }
            (Some(module), _) => format!("put `@{decorator}` above it in {}", module.file.path),
            (None, Some(suggestion)) => format!("did you mean `{suggestion}`?"),
            (None, None) => format!("define it in a .py file under {}", self.display_folders()),
        }
    }

    /// Finds a function that needs no decorator. `name` is `file.function`, or a function in the
    /// file of the same name. `extra_folder` is searched first.
    pub(crate) fn find_by_file(
        &self,
        name: &SpannedText,
        extra_folder: Option<&Path>,
    ) -> Result<PythonFunction, Finding> {
        let written = name.value.trim();
        let (module, function) = written.rsplit_once('.').unwrap_or((written, written));
        let file = format!("{}.py", module.replace('.', "/"));
        let is_name = |part: &str| !part.is_empty() && !part.contains(['/', '\\', ':']);
        let direct = extra_folder.into_iter().chain(self.folders.iter().map(AsRef::as_ref));
        let deeper = self.python_files().iter().filter(|path| path.ends_with(&file)).cloned();
        let mut paths = direct.map(|folder| folder.join(&file)).chain(deeper);
        let found = if module.split('.').all(is_name) {
            paths.find_map(|path| self.load_module(&path))
        } else {
            None
        };
        let missing = |message, hint| {
            Err(Code::MissingFunction.error_at(&name.span, message).with_hint(hint))
        };
        match found {
            Some(module) if module.defines(function) => Ok(self.resolve(&module, function)),
            Some(module) => missing(
                format!("{} has no function `{function}`", module.file.path),
                "define it there, or name another as `file.function`".to_owned(),
            ),
            None => missing(
                format!("there is no {file} under {}", self.display_folders()),
                format!("create it, with a function `{function}`"),
            ),
        }
    }

    /// Returns the function with its digest, and records it as used.
    pub(crate) fn resolve_decorated(&self, function: &DecoratedFunction) -> PythonFunction {
        self.resolve(&function.module, &function.name.value)
    }

    fn resolve(&self, module: &Rc<PythonModule>, name: &str) -> PythonFunction {
        let mut used = self.used_functions.borrow_mut();
        if let Some(known) =
            used.iter().find(|known| known.file == module.path && known.name == name)
        {
            return known.clone();
        }
        let mut hasher = DigestBuilder::new();
        hasher.add_part(name);
        for module in self.module_with_imports(module) {
            hasher.add_part(module.file.text.replace("\r\n", "\n"));
            self.sources.borrow_mut().insert(module.path.clone(), module.bytes.clone());
        }
        let function = PythonFunction {
            file: module.path.clone(),
            name: name.into(),
            digest: hasher.finish(),
        };
        used.push(function.clone());
        function
    }

    /// Returns a module and the project's files that it imports, directly or not.
    fn module_with_imports(&self, first: &Rc<PythonModule>) -> Vec<Rc<PythonModule>> {
        let mut all = vec![first.clone()];
        let mut seen = BTreeSet::from([first.path.clone()]);
        let mut next = 0;
        while let Some(module) = all.get(next).cloned() {
            next += 1;
            let paths = module
                .outline
                .imports
                .iter()
                .flat_map(|name| self.import_candidates(&module.path, name));
            all.extend(
                paths
                    .filter(|path| seen.insert(path.clone()))
                    .filter_map(|path| self.load_module(&path)),
            );
        }
        all
    }

    /// Returns the files that `import name` in the file `from` may run.
    fn import_candidates(&self, from: &Path, name: &str) -> Vec<PathBuf> {
        let dotted_name = name.trim_start_matches('.');
        let dots = name.len() - dotted_name.len();
        // One leading dot, or none, means the file's own folder. Each further dot goes up a level.
        let base_folder = from.ancestors().nth(dots.max(1));
        let mut search_path = Vec::from_iter(base_folder);
        if dots == 0 {
            search_path.extend(self.folders.iter().chain([&self.root]).map(PathBuf::as_path));
        }
        let mut found = Vec::new();
        for folder in search_path {
            let mut path = folder.to_path_buf();
            for part in dotted_name.split('.').filter(|part| !part.is_empty()) {
                path.push(part);
                found.extend([path.with_extension("py"), path.join("__init__.py")]);
            }
        }
        found
    }

    fn python_files(&self) -> &[PathBuf] {
        self.files.get_or_init(|| {
            let mut seen = BTreeSet::new();
            let entries = self.folders.iter().flat_map(|folder| {
                let walk = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name();
                walk.into_iter().filter_entry(|entry| {
                    let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
                    entry.depth() == 0
                        || !(is_hidden
                            || entry.file_type().is_dir() && is_non_source_dir(entry.path()))
                })
            });
            let paths = entries.flatten().map(walkdir::DirEntry::into_path);
            paths
                .filter(|path| lowercase_extension(path) == "py" && seen.insert(path.clone()))
                .collect()
        })
    }

    /// Reads a Python file once. Its bytes are only searched and hashed here, so invalid UTF-8 is
    /// left for Python to report.
    fn load_module(&self, path: &Path) -> Option<Rc<PythonModule>> {
        let read = || {
            let bytes = std::fs::read(path).ok()?;
            let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
            let text = text.into_owned();
            let outline = outline::parse_outline(&text);
            let file = Arc::new(SourceFile { path: display_path(&self.root, path), text });
            Some(Rc::new(PythonModule {
                path: path.to_owned(),
                bytes: bytes.into(),
                file,
                outline,
            }))
        };
        self.modules.borrow_mut().entry(path.to_owned()).or_insert_with(read).clone()
    }

    /// Returns the dotted path of a function's file below the tool folder.
    pub fn module_name(&self, function: &DecoratedFunction) -> String {
        let path = function.module.path.with_extension("");
        let folder = self.folders.iter().find(|folder| path.starts_with(folder));
        display_path(folder.unwrap_or(&self.root), &path).replace('/', ".")
    }

    /// Formats the tool folders for a message.
    pub fn display_folders(&self) -> String {
        let shown: Vec<_> =
            self.folders.iter().map(|folder| display_path(&self.root, folder) + "/").collect();
        shown.join(" or ")
    }
}

impl PythonModule {
    fn text(&self, range: &std::ops::Range<usize>) -> SpannedText {
        SpannedText {
            value: self.file.text[range.clone()].to_owned(),
            span: Span::new(&self.file, range.clone()),
        }
    }

    fn defines(&self, name: &str) -> bool {
        self.outline
            .definitions
            .iter()
            .any(|definition| self.file.text[definition.name.clone()] == *name)
            || self.outline.bound_names.iter().any(|bound| bound == name)
    }
}

/// Returns whether a file's name says that it is private or a test, and so is not searched for
/// decorated functions.
fn is_private_or_test(path: &Path) -> bool {
    let stem = file_stem(path);
    stem.starts_with('_') || stem.starts_with("test_")
}
