//! A workflow file, read with all that it names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::action::{ActionConfig, Reader};
use super::builder::Built;
use super::discovery::WorkflowDir;
use super::functions::Catalog;
use super::library::{Library, normal, seed_folders};
use super::node::{Kind, Node};
use super::project::Project;
use super::prompts::PromptStore;
use super::roster::{Defaults, Roster};
use super::stock::Stock;
use super::{data_source, flow, jinja, keys, mcp, model, shape, unsupported, upstream};
use crate::diagnostic::{Code, Finding, Findings, Span};
use crate::input::Source;
use crate::plan::{About, State};

pub(crate) struct Workflow {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) about: About,
    /// `None` if it declares none.
    pub(crate) state: Option<State>,
    pub(crate) root: PathBuf,
    pub(crate) io_dir: PathBuf,
    pub(crate) source: Source,
    pub(crate) seed_folders: Vec<PathBuf>,
    pub(crate) required_by_default: bool,
    pub(crate) functions: Catalog,
    pub(crate) stock: Stock,
    /// As declared, with versions and flow entries expanded.
    pub(crate) actions: Vec<ActionConfig>,
    /// The names of actions with `is_operational: false`.
    pub(crate) disabled: Vec<String>,
    /// False if an error hides some actions. A name that seems unknown is then not reported.
    pub(crate) complete: bool,
}

/// Reads as much as can be read. `None` means that an error leaves nothing to check.
/// `user_code` replaces the tool folders that the files name.
pub(crate) fn load(
    project: &Project,
    name: &str,
    user_code: Option<&Path>,
    findings: &mut Findings,
) -> Option<Workflow> {
    findings.append(project.findings.clone());
    let home = findings.keep(project.lookup(name))?;
    let path = findings.keep(workflow_file(project, home))?;
    let prompts = Arc::new(PromptStore::new(project, home));
    let mut sound = true;
    let mut read = |path: &Path, shape, label| {
        let file = findings.keep(project.read(path))?;
        let node = jinja::load(project, &file, &prompts, findings);
        let mut node = findings.keep(node)?;
        let empty = matches!(node.kind, Kind::Null);
        sound &= shape::check(&mut node, shape, label, findings);
        (empty || node.is_map()).then_some(node)
    };
    let settings = project.file().map(|path| read(&path, &keys::PROJECT, "the project file"));
    let (file, built) = if home.is_builder() {
        let mut built = findings.keep(Built::import(project, &path))?;
        let mut options = built.options();
        sound &= shape::check(&mut options, &keys::WORKFLOW, "a workflow's options", findings);
        (options, Some(built))
    } else {
        (read(&path, &keys::WORKFLOW, "the workflow file")?, None)
    };
    let settings = settings.unwrap_or_else(|| Some(Node::empty_map(&file.span)))?;

    unsupported::project(&settings, findings);
    model::check_project(&settings, findings);
    mcp::check_project(&settings, findings);
    unsupported::workflow(&file, findings);
    if let Some(written) = file.text_at("name").filter(|written| written.value != name) {
        let message = format!("the workflow goes by its folder's name, `{name}`");
        let finding = Code::InvalidName.at(&written.span, message);
        findings.push(finding.hint(format!("write `name: {name}`")).warning());
    }
    let defaults = Defaults::new(&settings, &file);
    let mut workflow = Workflow {
        name: name.to_owned(),
        description: file.string_at("description").unwrap_or_default(),
        about: About {
            version: file.string_at("version"),
            author: file.string_at("author"),
            repository: file.string_at("repository"),
            license: file.string_at("license"),
        },
        state: file.get("state").and_then(|state| state.to_json().as_object().cloned()),
        root: project.root.clone(),
        io_dir: home.io_dir.clone(),
        source: data_source::read(defaults.merged.get("data_source"), project, home, findings),
        seed_folders: seed_folders(project, home, &settings),
        required_by_default: settings.flag_at("required_by_default") == Some(true),
        functions: Catalog::new(
            project,
            tool_folders((project, home), [&file, &settings], user_code),
        ),
        stock: Stock::default(),
        actions: Vec::new(),
        disabled: Vec::new(),
        complete: true,
    };
    let linked = upstream::actions(&file, project, findings);
    let library = Library::new(project, home, &settings);
    let functions = &workflow.functions;
    let reader = Reader {
        project: &settings,
        environment: &project.environment,
        library,
        prompts: &prompts,
        functions,
        findings,
    };
    let mut roster = Roster::new(reader, linked, sound);
    let items = file.get("actions").map_or(&[][..], Node::items);
    match built {
        Some(built) => built.expand(&defaults, &mut roster, workflow.state.get_or_insert_default()),
        None => flow::expand(items, &defaults, (project, home), &mut roster),
    }
    if roster.overfull {
        return None;
    }
    workflow.stock = Stock { prompts: prompts.used(), ..roster.reader.library.stock() };
    let Roster { actions, disabled, complete, .. } = roster;
    (workflow.actions, workflow.disabled, workflow.complete) = (actions, disabled, complete);
    if workflow.actions.is_empty() && !findings.has_errors() {
        let start = Span::new(&file.span.file, 0..1);
        let at = file.entry("actions").map_or(&start, |entry| &entry.key);
        let finding = Code::MissingKey.at(at, "the workflow has no actions to run");
        findings.push(finding.fix(match home.is_builder() {
            true => "call `add` before `build`",
            false => "list one under `actions:`, with a `name` and a `prompt`",
        }));
    }
    Some(workflow)
}

/// `files` are those that may hold a `tool_path`, strongest first.
fn tool_folders(
    (project, home): (&Project, &WorkflowDir),
    files: [&Node; 2],
    user_code: Option<&Path>,
) -> Vec<PathBuf> {
    let written = files.map(|file| file.texts_at("tool_path"));
    let own = home.dir.join("tools");
    let folders = match (user_code, written.iter().find(|folders| !folders.is_empty())) {
        (Some(folder), _) => vec![folder],
        (None, Some(folders)) => folders.iter().map(|folder| Path::new(&folder.value)).collect(),
        (None, None) if home.is_shelved && own.is_dir() => vec![&*own, Path::new("tools")],
        (None, None) => vec![Path::new("tools")],
    };
    folders.into_iter().map(|folder| normal(&project.root.join(folder))).collect()
}

fn workflow_file(project: &Project, home: &WorkflowDir) -> Result<PathBuf, Finding> {
    home.file().ok_or_else(|| {
        let (folder, name) = (project.show(&home.dir.join("agent_config")), &home.name);
        Code::UnknownWorkflow
            .unplaced(format!("{folder}/{name}.yml does not exist"))
            .fix("a workflow's file is named after the folder that holds agent_config/")
    })
}
