//! The Python functions of a project, found by reading its tool files.

mod source;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use self::source::Outline;
use super::project::{Project, extension, is_foreign, show, stem};
use crate::diagnostic::{Code, Finding, SourceFile, Span, Text, nearest, quoted};
use crate::digest::Hasher;
use crate::plan::Function;

/// Reads nothing until a function is looked for.
pub(crate) struct Catalog {
    root: PathBuf,
    pub(crate) folders: Vec<PathBuf>,
    files: OnceCell<Vec<PathBuf>>,
    modules: RefCell<HashMap<PathBuf, Option<Rc<Module>>>>,
    used: RefCell<Vec<Function>>,
    sources: RefCell<BTreeMap<PathBuf, Arc<[u8]>>>,
}

struct Module {
    path: PathBuf,
    bytes: Arc<[u8]>,
    file: Arc<SourceFile>,
    outline: Outline,
}

/// A function with a decorator of `agent_actions`.
pub(crate) struct Marked {
    pub(crate) name: Text,
    /// What stands between the decorator's brackets.
    pub(crate) arguments: Text,
    module: Rc<Module>,
}

impl Marked {
    /// Its signature and docstring, as written.
    pub(crate) fn heading(&self) -> (String, String) {
        source::heading(&self.module.file.text[self.name.span.range.end..])
    }
}

impl Catalog {
    pub(crate) fn new(project: &Project, folders: Vec<PathBuf>) -> Self {
        let (files, modules, used, sources) = Default::default();
        Self { root: project.root.clone(), folders, files, modules, used, sources }
    }

    /// Every function that has been looked up, once each.
    pub(crate) fn used(&self) -> Vec<Function> {
        self.used.borrow().clone()
    }

    /// The files that the digests of those functions cover, as they were read.
    pub(crate) fn sources(&self) -> BTreeMap<PathBuf, Arc<[u8]>> {
        self.sources.borrow().clone()
    }

    /// The functions with this decorator, in order of file.
    pub(crate) fn marked(&self, decorator: &str) -> Vec<Marked> {
        let passed_over =
            |path: &&PathBuf| stem(path).starts_with('_') || stem(path).starts_with("test_");
        let modules = self.files().iter().filter(|path| !passed_over(path));
        let mut found = Vec::new();
        for module in modules.filter_map(|path| self.module(path)) {
            for definition in &module.outline.definitions {
                let marks = definition.decorators.iter().filter(|mark| mark.name == decorator);
                found.extend(marks.map(|mark| Marked {
                    name: module.text(&definition.name),
                    arguments: module.text(&mark.arguments),
                    module: module.clone(),
                }));
            }
        }
        found
    }

    /// The function that `name` means, in any case, among those with this decorator. Of
    /// `module.function`, the last part counts.
    pub(crate) fn find(&self, decorator: &str, name: &Text) -> Result<Function, Finding> {
        let wanted = name.value.trim().rsplit('.').next().unwrap_or_default();
        let all = self.marked(decorator);
        let mut found: Vec<_> =
            all.iter().filter(|m| m.name.value.eq_ignore_ascii_case(wanted)).collect();
        // Python lets the later of two definitions in one file win.
        found.dedup_by_key(|marked| &marked.module.path);
        match found[..] {
            [marked] => Ok(self.function(marked)),
            [] => {
                let names = all.iter().map(|marked| marked.name.value.as_str());
                let message = format!("no function with `@{decorator}` is named `{wanted}`");
                let hint = self.why_missing(decorator, wanted, nearest(wanted, names));
                Err(Code::MissingFunction.at(&name.span, message).hint(hint))
            }
            _ => {
                let files = quoted(found.iter().map(|marked| marked.module.file.path.as_str()));
                let message = format!("`{wanted}` is defined in several files: {files}");
                Err(Code::AmbiguousFile.at(&name.span, message).fix("rename all but one"))
            }
        }
    }

    fn why_missing(&self, decorator: &str, wanted: &str, near: Option<&str>) -> String {
        let mut modules = self.files().iter().filter_map(|path| self.module(path));
        match (modules.find(|module| module.defines(wanted)), near) {
            (Some(module), _)
                if stem(&module.path).starts_with('_')
                    || stem(&module.path).starts_with("test_") =>
            {
                format!(
                    "rename {}: files that start with `_` or `test_` are passed over",
                    module.file.path
                )
            }
            (Some(module), _) => format!("put `@{decorator}` above it in {}", module.file.path),
            (None, Some(near)) => format!("did you mean `{near}`?"),
            (None, None) => format!("define it in a .py file under {}", self.shown_folders()),
        }
    }

    /// `name` is a function in the file of the same name, or `file.function`. It needs no
    /// decorator. `also` is a further folder to look in first.
    pub(crate) fn find_by_file(
        &self,
        name: &Text,
        also: Option<&Path>,
    ) -> Result<Function, Finding> {
        let written = name.value.trim();
        let (module, function) = written.rsplit_once('.').unwrap_or((written, written));
        let file = format!("{}.py", module.replace('.', "/"));
        let is_name = |part: &str| !part.is_empty() && !part.contains(['/', '\\', ':']);
        let direct = also.into_iter().chain(self.folders.iter().map(AsRef::as_ref));
        let deeper = self.files().iter().filter(|path| path.ends_with(&file)).cloned();
        let paths = direct.map(|folder| folder.join(&file)).chain(deeper);
        let mut modules =
            paths.filter(|_| module.split('.').all(is_name)).filter_map(|path| self.module(&path));
        let missing = |message, hint| Err(Code::MissingFunction.at(&name.span, message).hint(hint));
        match modules.next() {
            Some(module) if module.defines(function) => Ok(self.resolve(&module, function)),
            Some(module) => missing(
                format!("{} has no function `{function}`", module.file.path),
                "define it there, or name another as `file.function`".to_owned(),
            ),
            None => missing(
                format!("there is no {file} under {}", self.shown_folders()),
                format!("create it, with a function `{function}`"),
            ),
        }
    }

    /// Also notes it as used.
    pub(crate) fn function(&self, marked: &Marked) -> Function {
        self.resolve(&marked.module, &marked.name.value)
    }

    fn resolve(&self, module: &Rc<Module>, name: &str) -> Function {
        let mut used = self.used.borrow_mut();
        if let Some(known) = used.iter().find(|f| f.file == module.path && f.name == name) {
            return known.clone();
        }
        let mut hasher = Hasher::new();
        hasher.part(name);
        for module in self.with_imports(module) {
            hasher.part(module.file.text.replace("\r\n", "\n"));
            self.sources.borrow_mut().insert(module.path.clone(), module.bytes.clone());
        }
        let function =
            Function { file: module.path.clone(), name: name.into(), digest: hasher.finish() };
        used.push(function.clone());
        function
    }

    /// A module and the project's files that it imports, directly or not.
    fn with_imports(&self, first: &Rc<Module>) -> Vec<Rc<Module>> {
        let (mut all, mut seen) = (vec![first.clone()], BTreeSet::from([first.path.clone()]));
        let mut next = 0;
        while let Some(module) = all.get(next).cloned() {
            next += 1;
            let paths =
                module.outline.imports.iter().flat_map(|name| self.candidates(&module.path, name));
            all.extend(
                paths
                    .filter(|path| seen.insert(path.clone()))
                    .filter_map(|path| self.module(&path)),
            );
        }
        all
    }

    /// The files that `import name` in `from` may run.
    fn candidates(&self, from: &Path, name: &str) -> Vec<PathBuf> {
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

    fn files(&self) -> &[PathBuf] {
        self.files.get_or_init(|| {
            let mut seen = BTreeSet::new();
            let entries = self.folders.iter().flat_map(|folder| {
                let walk = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name();
                walk.into_iter().filter_entry(|entry| {
                    let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
                    entry.depth() == 0
                        || !(hidden || entry.file_type().is_dir() && is_foreign(entry.path()))
                })
            });
            let paths = entries.flatten().map(walkdir::DirEntry::into_path);
            paths.filter(|path| extension(path) == "py" && seen.insert(path.clone())).collect()
        })
    }

    /// Python decides what a file's bytes mean. Here they are only searched and hashed.
    fn module(&self, path: &Path) -> Option<Rc<Module>> {
        let read = || {
            let bytes = std::fs::read(path).ok()?;
            let text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
            let outline = source::outline(&text);
            let file = Arc::new(SourceFile { path: show(&self.root, path), text });
            Some(Rc::new(Module { path: path.to_owned(), bytes: bytes.into(), file, outline }))
        };
        self.modules.borrow_mut().entry(path.to_owned()).or_insert_with(read).clone()
    }

    /// The dotted path of its file below the tool folder.
    pub(crate) fn module_name(&self, marked: &Marked) -> String {
        let path = marked.module.path.with_extension("");
        let folder = self.folders.iter().find(|folder| path.starts_with(folder));
        show(folder.unwrap_or(&self.root), &path).replace('/', ".")
    }

    pub(crate) fn shown_folders(&self) -> String {
        let shown: Vec<_> =
            self.folders.iter().map(|folder| show(&self.root, folder) + "/").collect();
        shown.join(" or ")
    }
}

impl Module {
    fn text(&self, range: &std::ops::Range<usize>) -> Text {
        Text {
            value: self.file.text[range.clone()].to_owned(),
            span: Span::new(&self.file, range.clone()),
        }
    }

    fn defines(&self, name: &str) -> bool {
        self.outline
            .definitions
            .iter()
            .any(|definition| self.file.text[definition.name.clone()] == *name)
            || self.outline.bound.iter().any(|bound| bound == name)
    }
}
