//! Tests the use of agac in CI: the machine-readable formats of `agac validate`, `--strict`, and
//! the script `docs/ci/nightly.sh`.

use serde_json::{Value, json};

use crate::running::SINGLE;
use crate::support::{Project, files};

/// Returns a project in a subfolder of a git repository. It has one warning, and an error in a
/// prompt file.
fn invalid_project() -> Project {
    let project = Project::empty();
    let workflow = "name: other\ndefaults: {model_vendor: agac-provider}\nactions:\n  \
                    - {name: a, prompt: $shop.Ask}";
    project
        .write(".git/HEAD", "")
        .write("a, b/agent_actions.yml", "")
        .write("a, b/flow/agent_config/flow.yml", workflow)
        .write("a, b/shop.md", "{prompt Ask}\nCafé {% if %}\n{end_prompt}");
    project
}

/// Returns what `agac validate` prints in `format` for `invalid_project`.
fn validate(project: &Project, format: &str) -> String {
    let mut command = project.command(&["validate", "--format", format]);
    let output = command.current_dir(project.root().join("a, b")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn each_format_locates_the_findings_and_nothing_is_written() {
    let project = invalid_project();
    let before = files(project.root());
    let shown = ["json", "github", "sarif"].map(|format| validate(&project, format));
    insta::assert_snapshot!(shown.join("\n").replace(env!("CARGO_PKG_VERSION"), "[VERSION]"));
    assert_eq!(files(project.root()), before);
}

#[test]
fn a_key_name_cannot_inject_a_github_workflow_command() {
    let project =
        Project::new(&SINGLE.replace("name: a", r#"name: a, "x\n::stop-commands::\r%0A": 1"#));
    let output = project.agac(&["validate", "--format", "github"]).exits(1).stdout;
    assert_eq!(output.split(['\r', '\n']).count(), 2, "{output}");
    assert!(output.contains("x%0A::stop-commands::\\r%250A"), "{output}");
}

#[test]
fn strict_fails_on_warnings() {
    let project = Project::new(SINGLE);
    let sarif = project.agac(&["validate", "--strict", "--format", "sarif"]).exits(0).json();
    assert_eq!(sarif["runs"][0]["results"], json!([]));
    project.workflow(&format!("descripton: x\n{SINGLE}"));
    project.agac(&["validate"]).exits(0).says("flow: valid, 1 action, 1 warning");
    project.agac(&["validate", "--strict"]).exits(1).says("flow: fails --strict, 1 warning");
    let report = project.agac(&["validate", "--strict", "--format", "json"]).exits(1).json();
    assert_eq!(
        (&report["valid"], &report["findings"][0]["severity"]),
        (&json!(false), &json!("warning"))
    );
}

#[test]
fn a_finding_about_a_whole_file_has_a_location() {
    let project = Project::new(SINGLE);
    let place = |args: &[&str]| -> Value {
        let report =
            project.agac(&[&["validate", "--format", "json"], args].concat()).exits(1).json();
        ["code", "file", "line"].map(|key| report["findings"][0][key].clone()).into()
    };
    assert_eq!(place(&["-a", "flw"]), json!(["unknown-workflow", "agent_actions.yml", 1]));
    let file = "agent_workflow/flow/agent_config/flow.yml";
    project.write(file, b"caf\xe9");
    assert_eq!(place(&[]), json!(["unreadable-file", file, 1]));
}

#[cfg(unix)]
#[test]
fn the_nightly_script_prints_only_when_something_failed() {
    use crate::running::{echo, numbered};
    use crate::support::{Mock, Reply};

    let mut failures = 1;
    // r2 fails once, and r3 always.
    let mock = Mock::new(move |request| {
        if request.has("r3") || (request.has("r2") && failures > 0) {
            failures -= 1;
            Reply::error(400, "invalid_request_error")
        } else {
            echo(request)
        }
    });
    let project = Project::new(SINGLE).served_by(&mock);
    let nightly = |rows| {
        let agac = project.rows(numbered(rows)).command(&[]);
        let bin = std::path::Path::new(agac.get_program()).parent().unwrap().display();
        let output =
            std::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/ci/nightly.sh"))
                .args([project.root().to_str().unwrap(), "flow"])
                .env_clear()
                .envs(agac.get_envs().filter_map(|(name, value)| Some((name, value?))))
                .env("PATH", format!("{bin}:/usr/bin:/bin"))
                .output()
                .unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    assert_eq!(nightly(2), (Some(0), String::new()));
    assert_eq!(project.column("a", "/_state"), json!(["processed", "processed"]));
    let (code, printed) = nightly(3);
    assert!(code == Some(3) && printed.contains("invalid_request_error"), "{printed}");
}
