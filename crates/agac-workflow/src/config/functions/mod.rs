//! The Python functions of a project, found by reading its tool files.

mod source;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use self::source::PythonOutline;
use super::project::{Project, display_path, file_stem, is_non_source_dir, lowercase_extension};
use crate::plan::PythonFunction;
use agac_base::diagnostic::{
    Code, Finding, SourceFile, Span, SpannedText, closest_name, quoted_list,
};
use agac_base::digest::DigestBuilder;

/// Reads nothing until a function is looked for.
pub struct FunctionCatalog {
    root: PathBuf,
    pub folders: Vec<PathBuf>,
    files: OnceCell<Vec<PathBuf>>,
    modules: RefCell<HashMap<PathBuf, Option<Rc<PythonModule>>>>,
    used_functions: RefCell<Vec<PythonFunction>>,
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
    /// What stands between the decorator's brackets.
    pub(crate) decorator_arguments: SpannedText,
    module: Rc<PythonModule>,
}

impl DecoratedFunction {
    /// Its signature and docstring, as written.
    pub fn signature_and_docstring(&self) -> (String, String) {
        source::signature_and_docstring(&self.module.file.text[self.name.span.range.end..])
    }
}

impl FunctionCatalog {
    pub fn new(project: &Project, folders: Vec<PathBuf>) -> Self {
        let (files, modules, used, sources) = Default::default();
        Self { root: project.root.clone(), folders, files, modules, used_functions: used, sources }
    }

    /// Every function that has been looked up, once each.
    pub(crate) fn used_functions(&self) -> Vec<PythonFunction> {
        self.used_functions.borrow().clone()
    }

    /// The files that the digests of those functions cover, as they were read.
    pub fn sources(&self) -> BTreeMap<PathBuf, Arc<[u8]>> {
        self.sources.borrow().clone()
    }

    /// The functions with this decorator, in order of file.
    pub fn functions_with_decorator(&self, decorator: &str) -> Vec<DecoratedFunction> {
        let passed_over = |path: &&PathBuf| {
            file_stem(path).starts_with('_') || file_stem(path).starts_with("test_")
        };
        let modules = self.python_files().iter().filter(|path| !passed_over(path));
        let mut found = Vec::new();
        for module in modules.filter_map(|path| self.load_module(path)) {
            for definition in &module.outline.definitions {
                let marks = definition.decorators.iter().filter(|mark| mark.name == decorator);
                found.extend(marks.map(|mark| DecoratedFunction {
                    name: module.text(&definition.name),
                    decorator_arguments: module.text(&mark.arguments),
                    module: module.clone(),
                }));
            }
        }
        found
    }

    /// The function that `name` means, in any case, among those with this decorator. Of
    /// `module.function`, the last part counts.
    pub fn find(&self, decorator: &str, name: &SpannedText) -> Result<PythonFunction, Finding> {
        let wanted = name.value.trim().rsplit('.').next().unwrap_or_default();
        let all = self.functions_with_decorator(decorator);
        let mut found: Vec<_> =
            all.iter().filter(|m| m.name.value.eq_ignore_ascii_case(wanted)).collect();
        // Python lets the later of two definitions in one file win.
        found.dedup_by_key(|marked| &marked.module.path);
        match found[..] {
            [marked] => Ok(self.resolve_decorated(marked)),
            [] => {
                let names = all.iter().map(|marked| marked.name.value.as_str());
                let message = format!("no function with `@{decorator}` is named `{wanted}`");
                let hint =
                    self.missing_function_hint(decorator, wanted, closest_name(wanted, names));
                Err(Code::MissingFunction.error_at(&name.span, message).with_hint(hint))
            }
            _ => {
                let files =
                    quoted_list(found.iter().map(|marked| marked.module.file.path.as_str()));
                let message = format!("`{wanted}` is defined in several files: {files}");
                Err(Code::AmbiguousFile
                    .error_at(&name.span, message)
                    .with_hint_text("rename all but one"))
            }
        }
    }

    fn missing_function_hint(&self, decorator: &str, wanted: &str, near: Option<&str>) -> String {
        let mut modules = self.python_files().iter().filter_map(|path| self.load_module(path));
        match (modules.find(|module| module.defines(wanted)), near) {
            (Some(module), _)
                if file_stem(&module.path).starts_with('_')
                    || file_stem(&module.path).starts_with("test_") =>
            {
                format!(
                    "rename {}: files that start with `_` or `test_` are passed over",
                    module.file.path
                )
            }
            (Some(module), _) => format!("put `@{decorator}` above it in {}", module.file.path),
            (None, Some(near)) => format!("did you mean `{near}`?"),
            (None, None) => format!("define it in a .py file under {}", self.display_folders()),
        }
    }

    /// `name` is a function in the file of the same name, or `file.function`. It needs no
    /// decorator. `also` is a further folder to look in first.
    pub(crate) fn find_by_file(
        &self,
        name: &SpannedText,
        also: Option<&Path>,
    ) -> Result<PythonFunction, Finding> {
        let written = name.value.trim();
        let (module, function) = written.rsplit_once('.').unwrap_or((written, written));
        let file = format!("{}.py", module.replace('.', "/"));
        let is_name = |part: &str| !part.is_empty() && !part.contains(['/', '\\', ':']);
        let direct = also.into_iter().chain(self.folders.iter().map(AsRef::as_ref));
        let deeper = self.python_files().iter().filter(|path| path.ends_with(&file)).cloned();
        let paths = direct.map(|folder| folder.join(&file)).chain(deeper);
        let mut modules = paths
            .filter(|_| module.split('.').all(is_name))
            .filter_map(|path| self.load_module(&path));
        let missing = |message, hint| {
            Err(Code::MissingFunction.error_at(&name.span, message).with_hint(hint))
        };
        match modules.next() {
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

    /// Also notes it as used.
    pub(crate) fn resolve_decorated(&self, marked: &DecoratedFunction) -> PythonFunction {
        self.resolve(&marked.module, &marked.name.value)
    }

    fn resolve(&self, module: &Rc<PythonModule>, name: &str) -> PythonFunction {
        let mut used = self.used_functions.borrow_mut();
        if let Some(known) = used.iter().find(|f| f.file == module.path && f.name == name) {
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

    /// A module and the project's files that it imports, directly or not.
    fn module_with_imports(&self, first: &Rc<PythonModule>) -> Vec<Rc<PythonModule>> {
        let (mut all, mut seen) = (vec![first.clone()], BTreeSet::from([first.path.clone()]));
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

    /// The files that `import name` in `from` may run.
    fn import_candidates(&self, from: &Path, name: &str) -> Vec<PathBuf> {
        let plain = name.trim_start_matches('.');
        let dots = name.len() - plain.len();
        let beside = from.ancestors().nth(dots.max(1));
        let others = self.folders.iter().chain([&self.root]).filter(|_| dots == 0);
        let mut found = Vec::new();
        for home in beside.into_iter().chain(others.map(AsRef::as_ref)) {
            let mut path = home.to_path_buf();
            for part in plain.split('.').filter(|part| !part.is_empty()) {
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
                    let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
                    entry.depth() == 0
                        || !(hidden
                            || entry.file_type().is_dir() && is_non_source_dir(entry.path()))
                })
            });
            let paths = entries.flatten().map(walkdir::DirEntry::into_path);
            paths
                .filter(|path| lowercase_extension(path) == "py" && seen.insert(path.clone()))
                .collect()
        })
    }

    /// Python decides what a file's bytes mean. Here they are only searched and hashed.
    fn load_module(&self, path: &Path) -> Option<Rc<PythonModule>> {
        let read = || {
            let bytes = std::fs::read(path).ok()?;
            let text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
            let outline = source::parse_outline(&text);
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

    /// The dotted path of its file below the tool folder.
    pub fn module_name(&self, marked: &DecoratedFunction) -> String {
        let path = marked.module.path.with_extension("");
        let folder = self.folders.iter().find(|folder| path.starts_with(folder));
        display_path(folder.unwrap_or(&self.root), &path).replace('/', ".")
    }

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
