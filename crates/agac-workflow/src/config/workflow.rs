//! A workflow file, read with all that it names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::action::{ActionConfig, ActionReader};
use super::builder::BuilderWorkflow;
use super::discovery::WorkflowDir;
use super::functions::FunctionCatalog;
use super::library::{AssetLoader, normalize_path, seed_folders};
use super::node::{YamlKind, YamlNode};
use super::project::Project;
use super::prompts::PromptStore;
use super::roster::{ActionDefaults, ActionList};
use super::stock::ProjectAssets;
use super::{data_source, flow, jinja, keys, mcp, model, shape, unsupported, upstream};
use crate::plan::{StateValues, WorkflowMetadata};
use agac_base::diagnostic::{Code, Finding, Findings, Span};
use agac_data::input::DataSource;

pub struct WorkflowConfig {
    pub name: String,
    pub description: String,
    pub about: WorkflowMetadata,
    /// `None` if it declares none.
    pub state: Option<StateValues>,
    pub root: PathBuf,
    pub io_dir: PathBuf,
    pub source: DataSource,
    pub seed_folders: Vec<PathBuf>,
    pub required_by_default: bool,
    pub functions: FunctionCatalog,
    pub assets: ProjectAssets,
    /// As declared, with versions and flow entries expanded.
    pub actions: Vec<ActionConfig>,
    /// The names of actions with `is_operational: false`.
    pub(crate) disabled_names: Vec<String>,
    /// False if an error hides some actions. A name that seems unknown is then not reported.
    pub is_complete: bool,
}

/// Reads as much as can be read. `None` means that an error leaves nothing to check.
/// `user_code` replaces the tool folders that the files name.
pub fn load_workflow(
    project: &Project,
    name: &str,
    user_code: Option<&Path>,
    findings: &mut Findings,
) -> Option<WorkflowConfig> {
    findings.append(project.env_findings.clone());
    let home = findings.ok_or_report(project.find_workflow(name))?;
    let path = findings.ok_or_report(find_workflow_file(project, home))?;
    let prompts = Arc::new(PromptStore::new(project, home));
    let mut sound = true;
    let mut read = |path: &Path, shape, label| {
        let file = findings.ok_or_report(project.read_file(path))?;
        let node = jinja::load(project, &file, &prompts, findings);
        let mut node = findings.ok_or_report(node)?;
        let empty = matches!(node.kind, YamlKind::Null);
        sound &= shape::check(&mut node, shape, label, findings);
        (empty || node.is_map()).then_some(node)
    };
    let settings =
        project.config_file().map(|path| read(&path, &keys::PROJECT_SHAPE, "the project file"));
    let (file, built) = if home.is_builder() {
        let mut built = findings.ok_or_report(BuilderWorkflow::import(project, &path))?;
        let mut options = built.options();
        sound &=
            shape::check(&mut options, &keys::WORKFLOW_SHAPE, "a workflow's options", findings);
        (options, Some(built))
    } else {
        (read(&path, &keys::WORKFLOW_SHAPE, "the workflow file")?, None)
    };
    let settings = settings.unwrap_or_else(|| Some(YamlNode::empty_map(&file.span)))?;

    unsupported::check_project(&settings, findings);
    model::check_project(&settings, findings);
    mcp::check_project(&settings, findings);
    unsupported::check_workflow(&file, findings);
    if let Some(written) = file.text_at("name").filter(|written| written.value != name) {
        let message = format!("the workflow goes by its folder's name, `{name}`");
        let finding = Code::InvalidName.error_at(&written.span, message);
        findings.push(finding.with_hint(format!("write `name: {name}`")).into_warning());
    }
    let defaults = ActionDefaults::new(&settings, &file);
    let mut workflow = WorkflowConfig {
        name: name.to_owned(),
        description: file.string_at("description").unwrap_or_default(),
        about: WorkflowMetadata {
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
        functions: FunctionCatalog::new(
            project,
            tool_folders((project, home), [&file, &settings], user_code),
        ),
        assets: ProjectAssets::default(),
        actions: Vec::new(),
        disabled_names: Vec::new(),
        is_complete: true,
    };
    let linked = upstream::read_actions(&file, project, findings);
    let library = AssetLoader::new(project, home, &settings);
    let functions = &workflow.functions;
    let reader = ActionReader {
        project_yaml: &settings,
        environment: &project.environment,
        assets: library,
        prompts: &prompts,
        functions,
        findings,
    };
    let mut roster = ActionList::new(reader, linked, sound);
    let items = file.get("actions").map_or(&[][..], YamlNode::items);
    match built {
        Some(built) => built.expand(&defaults, &mut roster, workflow.state.get_or_insert_default()),
        None => flow::expand(items, &defaults, (project, home), &mut roster),
    }
    if roster.is_over_limit {
        return None;
    }
    workflow.assets =
        ProjectAssets { used_prompts: prompts.used_blocks(), ..roster.reader.assets.used_assets() };
    let ActionList { actions, disabled_names: disabled, is_complete: complete, .. } = roster;
    (workflow.actions, workflow.disabled_names, workflow.is_complete) =
        (actions, disabled, complete);
    if workflow.actions.is_empty() && !findings.has_errors() {
        let start = Span::new(&file.span.file, 0..1);
        let at = file.entry("actions").map_or(&start, |entry| &entry.key_span);
        let finding = Code::MissingKey.error_at(at, "the workflow has no actions to run");
        findings.push(finding.with_hint_text(match home.is_builder() {
            true => "call `add` before `build`",
            false => "list one under `actions:`, with a `name` and a `prompt`",
        }));
    }
    Some(workflow)
}

/// `files` are those that may hold a `tool_path`, strongest first.
fn tool_folders(
    (project, home): (&Project, &WorkflowDir),
    files: [&YamlNode; 2],
    user_code: Option<&Path>,
) -> Vec<PathBuf> {
    let written = files.map(|file| file.texts_at("tool_path"));
    let own = home.dir.join("tools");
    let folders = match (user_code, written.iter().find(|folders| !folders.is_empty())) {
        (Some(folder), _) => vec![folder],
        (None, Some(folders)) => folders.iter().map(|folder| Path::new(&folder.value)).collect(),
        (None, None) if home.is_in_workflows_dir && own.is_dir() => vec![&*own, Path::new("tools")],
        (None, None) => vec![Path::new("tools")],
    };
    folders.into_iter().map(|folder| normalize_path(&project.root.join(folder))).collect()
}

fn find_workflow_file(project: &Project, home: &WorkflowDir) -> Result<PathBuf, Finding> {
    home.definition_file().ok_or_else(|| {
        let (folder, name) = (project.display_path(&home.dir.join("agent_config")), &home.name);
        Code::UnknownWorkflow
            .error_without_span(format!("{folder}/{name}.yml does not exist"))
            .with_hint_text("a workflow's file is named after the folder that holds agent_config/")
    })
}
