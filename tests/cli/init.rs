//! Tests the commands that create a project: `agac init` and `agac example`.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Mock, Project, Reply, files};

/// Comments out the model settings in `agent_actions.yml`, and uncomments `lines` in their place.
fn switch_model(project: &Project, lines: &[&str]) {
    let mut text = std::fs::read_to_string(project.root().join("agent_actions.yml")).unwrap();
    text = text.replace("\n  model_", "\n  # model_");
    for line in lines {
        assert!(text.contains(&format!("  # {line}\n")), "{line}");
        text = text.replace(&format!("# {line}\n"), &format!("{line}\n"));
    }
    project.write("agent_actions.yml", text);
}

#[test]
fn a_new_project_validates_and_runs_on_the_models_that_its_comments_name() {
    let mock = Mock::new(|request| {
        if !request.has("positive or negative") {
            Reply::json(json!({"problem": "late"}))
        } else if request.has("Lovely") {
            Reply::json(json!({"sentiment": "positive"}))
        } else {
            Reply::json(json!({"sentiment": "negative"}))
        }
    });
    let project = Project::empty().served_by(&mock);
    let printed = project.write(".gitignore", "mine").agac(&["init", "."]).exits(0).stderr;
    assert_eq!(files(project.root())[".gitignore"], "mine");
    assert_eq!(project.agac(&["validate", "--strict"]).exits(0).stderr, "");

    let choices: [&[&str]; 2] =
        [&["model_vendor: agac-provider"], &["model_vendor: openai", "model_name: gpt-6-luna"]];
    for lines in choices {
        switch_model(&project, lines);
        let next: Vec<_> =
            printed.lines().filter_map(|line| line.strip_prefix("  agac ")).collect();
        assert_eq!(next.len(), 3, "{printed}");
        for command in next {
            project.agac(&command.split(' ').collect::<Vec<_>>()).exits(0);
        }
    }
    assert_eq!(mock.take().len(), 5);
}

#[test]
fn any_folder_name_gives_a_valid_workflow() {
    let project = Project::empty();
    for (args, folder, workflow) in [
        (&["init", "My shop (2)"][..], "My shop (2)", "My_shop__2"),
        (&["init", "no", "-t", "default"], "no", "no"),
        (&["init", "007", "-o", "deep/er"], "deep/er/007", "007"),
        (&["init", "new", "list"], "list", "list"),
        (&["init", "agent_io/"], "agent_io", "main"),
    ] {
        project.agac(args).exits(0).says(&format!("agac run -a {workflow}\n"));
        let mut validate = project.command(&["validate", "--strict", "-a", workflow]);
        let output = validate.current_dir(project.root().join(folder)).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    project.agac(&["init"]).exits(2);
}

#[test]
fn init_replaces_nothing_unless_forced() {
    let project = Project::empty();
    project.write("shop/agent_actions.yml", "mine").write("shop/notes.txt", "mine");
    let before = files(project.root());
    project.agac(&["init", "shop"]).exits(1).says("`agent_actions.yml`").says("--force");
    project.agac(&["init", "shop/notes.txt", "-f"]).exits(1).says("is a file");
    assert_eq!(files(project.root()), before);
    project.agac(&["init", "shop", "-f"]).exits(0);
    let after = files(project.root());
    assert!(after["shop/notes.txt"] == "mine" && after["shop/agent_actions.yml"] != "mine");
}

#[test]
fn every_example_installs_as_the_workflow_that_the_repository_has() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let listed = Project::empty().agac(&["example", "list"]).exits(0).stdout;
    assert_eq!(Project::empty().agac(&["init", "list"]).stdout, listed);
    let entries = root.join("examples").read_dir().unwrap().flatten();
    for folder in entries.filter(|entry| entry.path().is_dir()) {
        let name = folder.file_name().into_string().unwrap();
        let line = listed.lines().find(|line| line.starts_with(&format!("{name} ")));
        assert!(line.is_some(), "add the files of {name} to src/bundle/examples.rs");
        let project = Project::empty();
        project.agac(&["example", "install", &name, "."]).exits(0);
        project.agac(&["validate", "--strict"]).exits(0);

        let inspect = ["inspect", "-a", &name, "--json"];
        let original = project.command(&inspect).current_dir(root).output().unwrap().stdout;
        let original: Value = serde_json::from_slice(&original).unwrap();
        assert_eq!(project.agac(&inspect).json()["actions"], original["actions"]);
        let staged = project.root().join("agent_workflow").join(&name).join("agent_io/staging");
        assert_eq!(files(&staged), files(&folder.path().join("agent_io/staging")));
    }
    let project = Project::empty();
    project.agac(&["init", "example", "my_workflow"]).exits(0).says("cd my_workflow");
    project.agac(&["init", "example", "my_workflo"]).exits(1).says("did you mean `my_workflow`?");
}
