//! Turns a workflow's TypeScript into modules that any supported Node can load.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};

use oxc::allocator::Allocator;
use oxc::ast::ast::{Program, Statement};
use oxc::codegen::{Codegen, CodegenOptions};
use oxc::diagnostics::Diagnostics;
use oxc::parser::Parser;
use oxc::semantic::SemanticBuilder;
use oxc::span::SourceType;
use oxc::transformer::{TransformOptions, Transformer};
use serde::Serialize;

use agac_base::digest::{Digest, DigestBuilder};

/// `node/hooks.mjs` has the same list.
const API_MODULE_NAMES: [&str; 4] = ["agac", "agac/api", "dagman", "dagman/api"];
const MAX_SOURCE_BYTES: u64 = 2 << 20;
/// The parser recurses, and a file of the largest size may be nothing but brackets. Only the pages
/// that are touched take memory.
const STACK_BYTES_PER_SOURCE_BYTE: usize = 4 << 10;

#[derive(Serialize)]
pub struct TranspiledModule {
    pub path: PathBuf,
    /// `None` for a file that Node reads itself.
    code: Option<String>,
    /// The files that its relative imports mean.
    imports: BTreeMap<String, PathBuf>,
    /// `None` for a file that needs to be loaded from its own folder.
    #[serde(rename = "detached")]
    standalone: Option<StandaloneModule>,
    #[serde(skip)]
    pub digest: Digest,
}

/// A form that runs from the worker's folder. It needs no module hooks, which take Node longer to
/// start than all the rest of a step.
#[derive(Serialize)]
struct StandaloneModule {
    name: String,
    code: String,
}

pub struct TranspileError {
    pub path: PathBuf,
    /// In the text with its line ends made `\n`.
    pub range: Range<usize>,
    pub message: String,
    pub hint: Option<String>,
}

impl TranspileError {
    fn new(path: &Path, message: String) -> Self {
        Self { path: path.to_owned(), range: 0..0, message, hint: None }
    }
}

/// `entry` first, then all that it imports by relative paths.
pub fn transpile_with_imports(entry: &Path) -> Result<Vec<TranspiledModule>, TranspileError> {
    let entry = resolve_module_path(entry)
        .ok_or_else(|| TranspileError::new(entry, "there is no such file".into()))?;
    let (mut open, mut seen, mut all) =
        (VecDeque::from([entry.clone()]), HashSet::from([entry]), vec![]);
    while let Some(path) = open.pop_front() {
        let source = load_module(path, all.is_empty())?;
        open.extend(source.imports.values().filter(|it| seen.insert((*it).clone())).cloned());
        all.push(source);
    }
    Ok(all)
}

/// As TypeScript does it: `x.js` may mean `x.ts`, and the ending may be left out.
fn resolve_module_path(path: &Path) -> Option<PathBuf> {
    let name = path.as_os_str().to_string_lossy();
    let typed = [(".js", ".ts"), (".mjs", ".mts")].into_iter();
    let typed = typed.filter_map(|(from, to)| Some(format!("{}{to}", name.strip_suffix(from)?)));
    let endings = [".ts", ".mts", ".js", ".mjs", "/index.ts", "/index.js"];
    let tried = [name.to_string()].into_iter().chain(typed);
    let mut tried = tried.chain(endings.map(|ending| format!("{name}{ending}"))).map(PathBuf::from);
    // Node knows a module by its real path.
    tried.find(|path| path.is_file())?.canonicalize().ok()
}

fn load_module(path: PathBuf, is_entry: bool) -> Result<TranspiledModule, TranspileError> {
    let unreadable = |error| TranspileError::new(&path, format!("it cannot be read: {error}"));
    let mut source = TranspiledModule {
        path: path.clone(),
        code: None,
        imports: BTreeMap::new(),
        standalone: None,
        digest: Digest::default(),
    };
    let is =
        |endings: &[&str]| path.extension().is_some_and(|it| endings.iter().any(|end| it == *end));
    let is_large = path.metadata().map_err(unreadable)?.len() > MAX_SOURCE_BYTES;
    if is_large && is(&["ts", "mts"]) {
        return Err(TranspileError::new(
            &path,
            format!("it is larger than {} MB", MAX_SOURCE_BYTES >> 20),
        ));
    } else if is_large || !is(&["ts", "mts", "js", "mjs"]) {
        source.digest =
            DigestBuilder::new().add_part(std::fs::read(&path).map_err(unreadable)?).finish();
        return Ok(source);
    }
    let text = agac_base::text::read_text_file(&path).map_err(unreadable)?.replace("\r\n", "\n");
    source.digest = DigestBuilder::new().add_part(&text).finish();
    let thread = std::thread::Builder::new()
        .stack_size((8 << 20) + text.len() * STACK_BYTES_PER_SOURCE_BYTE);
    std::thread::scope(|scope| {
        let work = || transpile_module(source, &text, is(&["ts", "mts"]), is_entry);
        let translated = thread.spawn_scoped(scope, work).map_err(unreadable)?.join();
        translated.map_err(|_| TranspileError::new(&path, "it cannot be transpiled".into()))?
    })
}

fn transpile_module(
    mut source: TranspiledModule,
    text: &str,
    is_typed: bool,
    is_entry: bool,
) -> Result<TranspiledModule, TranspileError> {
    let (allocator, path) = (Allocator::default(), source.path.clone());
    let check = |diagnostics: &Diagnostics| {
        let Some(error) = diagnostics.errors().next() else { return Ok(()) };
        let label = error.labels.iter().next();
        let range =
            label.map_or(0..0, |it| it.offset() as usize..(it.offset() + it.len()) as usize);
        let hint = error.help.as_ref().map(ToString::to_string);
        Err(TranspileError { range, hint, ..TranspileError::new(&path, error.message.to_string()) })
    };
    let parsed = Parser::new(&allocator, text, SourceType::mjs().with_typescript(is_typed)).parse();
    // A helper in plain JavaScript may be CommonJS.
    if !is_typed && !is_entry && !parsed.module_record.has_module_syntax {
        return Ok(source);
    }
    check(&parsed.diagnostics)?;
    for specifier in parsed.module_record.requested_modules.keys().map(|it| it.as_str()) {
        if specifier.starts_with("./") || specifier.starts_with("../") {
            let found =
                path.parent().and_then(|folder| resolve_module_path(&folder.join(specifier)));
            source.imports.extend(found.map(|found| (specifier.to_owned(), found)));
        }
    }
    let record = &parsed.module_record;
    let is_rooted = !record.dynamic_imports.is_empty() || !record.import_metas.is_empty();
    let mut program = parsed.program;
    let semantic = SemanticBuilder::new_compiler().with_enum_eval(true).build(&program);
    check(&semantic.diagnostics)?;
    if !is_typed {
        return Ok(TranspiledModule { code: Some(text.to_owned()), ..source });
    }
    let (scoping, options) = (semantic.semantic.into_scoping(), TransformOptions::default());
    let transformer = Transformer::new(&allocator, &path, &options);
    check(&transformer.build_with_scoping(scoping, &mut program).diagnostics)?;
    source.code = Some(generate_code(&program, &path));
    if !is_rooted && rewrite_imports_for_standalone(&mut program, &source.imports, &allocator) {
        source.standalone = Some(StandaloneModule {
            name: standalone_file_name(&path),
            code: generate_code(&program, &path),
        });
    }
    Ok(source)
}

fn generate_code(program: &Program, path: &Path) -> String {
    let options =
        CodegenOptions { source_map_path: Some(path.to_owned()), ..CodegenOptions::default() };
    let written = Codegen::new().with_options(options).build(program);
    let map = written.map.map(|map| map.to_data_url()).unwrap_or_default();
    format!("{}\n//# sourceMappingURL={map}\n", written.code)
}

fn standalone_file_name(path: &Path) -> String {
    format!("{}.mjs", blake3::hash(path.as_os_str().as_encoded_bytes()))
}

/// Points the imports at the worker's folder. False if one of them cannot be there.
fn rewrite_imports_for_standalone<'a>(
    program: &mut Program<'a>,
    imports: &BTreeMap<String, PathBuf>,
    allocator: &'a Allocator,
) -> bool {
    program.body.iter_mut().all(|statement| {
        let specifier = match statement {
            Statement::ImportDeclaration(it) => &mut it.source,
            Statement::ExportAllDeclaration(it) => &mut it.source,
            Statement::ExportFromDeclaration(it) => &mut it.source,
            _ => return true,
        };
        let name = match specifier.value.as_str() {
            name if API_MODULE_NAMES.contains(&name) => "api.mjs".to_owned(),
            name => match imports.get(name) {
                Some(path) => standalone_file_name(path),
                None => return name.starts_with("node:"),
            },
        };
        specifier.value = allocator.alloc_str(&format!("./{name}")).into();
        specifier.raw = None;
        true
    })
}
