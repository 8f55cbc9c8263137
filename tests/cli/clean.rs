//! Tests `agac clean`: what each flag deletes, and that input and reusable answers are kept.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::running::{DIAMOND, SINGLE, echo, finished_run, numbered};
use crate::support::{Mock, Project, Reply, files};

/// Returns the arguments of `agac clean` with these flags.
fn clean_args<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["clean", "-a", "flow"], flags].concat()
}

fn store_stats(project: &Project) -> Value {
    project.agac(&["preview", "-w", "flow", "--stats", "-f", "json"]).exits(0).json()
}

#[test]
fn target_is_deleted_only_on_request_and_is_rebuilt_without_calls() {
    let (project, mock) = finished_run(SINGLE, 2);
    let target = files(&project.io("target"));
    project.agac(&clean_args(&[])).exits(0).says("nothing to delete").says("--target");
    project.write("agent_workflow/flow/agent_io/source/in.json", "[]");
    project.agac(&clean_args(&["-f"])).exits(0);
    assert!(!project.io("source").exists() && project.io("target").exists());

    project.agac(&clean_args(&["--target", "-f"])).exits(0).says("target/, with 2 files");
    assert!(!project.io("target").exists());
    project.run(&[]).exits(0);
    assert_eq!((files(&project.io("target")), mock.take().len()), (target, 0));
}

#[test]
fn all_lists_the_input_files_and_needs_confirmation() {
    let (project, _mock) = finished_run(SINGLE, 2);
    project.stage("more/b.csv", "id\n1").write("agent_workflow/flow/agent_io/store/flow.db", "old");
    project.agac(&clean_args(&["--all"])).exits(1).says("staging/more/b.csv").says("add --force");
    project.agac(&clean_args(&["--all", "-f", "--dry-run"])).exits(0).says("with 2 model calls");
    let answer = |text: &str| {
        let mut command = project.command(&clean_args(&["--all"]));
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        child.wait().unwrap().code()
    };
    assert_eq!([answer("\n"), answer("no\n")], [Some(1); 2]);
    assert_eq!(project.records("a").len(), 2);

    project.write("agent_workflow/flow/agent_io/store/flow.agac.db", "damaged");
    assert_eq!(answer("Y\r\n"), Some(0));
    let left = files(&project.io("")).into_keys().filter(|name| !name.starts_with("logs/"));
    assert_eq!(left.collect::<Vec<_>>(), ["store/flow.agac.lock", "store/flow.db"]);
    assert_eq!(project.io("staging").read_dir().unwrap().count(), 0);
}

#[cfg(unix)]
#[test]
fn links_are_not_followed_and_a_data_source_is_kept() {
    let project = Project::new(&format!("defaults: {{data_source: source}}\n{SINGLE}"));
    project.write("data/in.json", "[]").write("agent_workflow/flow/agent_io/source/in.json", "[]");
    for link in ["target", "staging/data"] {
        std::os::unix::fs::symlink(project.root().join("data"), project.io(link)).unwrap();
    }
    project.agac(&clean_args(&["--all", "-f"])).exits(0).says("source/ is kept");
    assert!(project.root().join("data/in.json").exists() && project.io("source/in.json").exists());
    assert!(!project.io("target").exists() && !project.io("staging/data").exists());
}

#[test]
fn input_is_kept_while_a_workflow_does_not_load() {
    for folder in ["source", "target/inbox"] {
        let flow = format!("defaults: {{data_source: {folder}}}\n{SINGLE}");
        let mock = Mock::new(echo);
        let project = Project::new(&flow).served_by(&mock);
        let rows = format!("agent_workflow/flow/agent_io/{folder}/in.json");
        project.write(&rows, numbered(1).to_string()).run(&[]).exits(0);
        for broken in [format!("{flow}]"), flow.replace(folder, "[a, b]"), String::new()] {
            project.workflow(&broken);
            for flags in [&["-f"][..], &["--prune", "-f"], &["--target", "-f"], &["--all", "-f"]] {
                project.agac(&clean_args(flags)).exits(0);
                assert!(project.root().join(&rows).exists(), "{broken} {flags:?}");
            }
        }
        assert!(files(&project.io("target/a")).is_empty());
    }
}

#[cfg(unix)]
#[test]
fn input_is_kept_if_a_link_leads_to_it_or_another_workflow_reads_it() {
    let (project, _mock) = finished_run(SINGLE, 1);
    project.write("agent_workflow/flow/agent_io/source/rows.json", "[]");
    std::os::unix::fs::symlink("../source/rows.json", project.io("staging/rows.json")).unwrap();
    project
        .agac(&clean_args(&["-f"]))
        .exits(0)
        .says("source/ is kept: `flow` reads its input there");

    for folder in ["target/a", "staging"] {
        let reader = format!("defaults: {{data_source: ../../flow/agent_io/{folder}}}\n{SINGLE}");
        project.write("agent_workflow/next/agent_config/next.yml", reader);
        let flag = if folder == "staging" { "--all" } else { "--target" };
        project
            .agac(&clean_args(&[flag, "-f"]))
            .exits(0)
            .says("is kept: `next` reads its input there");
        assert!(!files(&project.io(folder)).is_empty());
    }
}

#[cfg(unix)]
#[test]
fn a_link_on_the_way_to_input_is_kept() {
    let project = Project::new(SINGLE);
    project.write("data/in.json", "[]");
    std::os::unix::fs::symlink(project.root().join("data"), project.io("source")).unwrap();
    std::os::unix::fs::symlink("../source/in.json", project.io("staging/in.json")).unwrap();
    project.agac(&clean_args(&["-f"])).exits(0).says("source/ is kept");
    assert!(project.io("staging/in.json").exists());
}

#[test]
fn seed_data_and_a_sandboxs_input_are_kept() {
    let (project, _mock) = finished_run(SINGLE, 1);
    let io = "agent_workflow/flow/agent_io";
    let settings = std::fs::read_to_string(project.root().join("agent_actions.yml")).unwrap();
    project
        .write("agent_actions.yml", format!("{settings}seed_data_paths: [{io}/staging/seeds]"))
        .stage("seeds/rates.json", "[]")
        .write("sandbox.yml", format!("input: {io}/source/sample.json"))
        .write(&format!("{io}/source/sample.json"), "[]");
    project.agac(&clean_args(&["--all", "-f"])).exits(0);
    assert!(project.io("source/sample.json").exists());
    assert_eq!(Vec::from_iter(files(&project.io("staging")).into_keys()), ["seeds/rates.json"]);
}

#[test]
fn only_files_that_agac_wrote_are_deleted_from_target() {
    for format in ["records", "jsonl"] {
        let (project, _mock) =
            finished_run(&format!("defaults: {{output_format: {format}}}\n{SINGLE}"), 1);
        for name in ["a/notes.json", "photo.png"] {
            project.write(&format!("agent_workflow/flow/agent_io/target/{name}"), "mine");
        }
        project.agac(&clean_args(&["--target", "-f"])).exits(0).says("Keeping 2 files");
        let left = Vec::from_iter(files(&project.io("target")).into_keys());
        assert_eq!(left, ["a/notes.json", "photo.png"]);
    }
}

#[test]
fn source_is_deleted_only_if_it_holds_what_agent_actions_writes() {
    let (project, _mock) = finished_run(SINGLE, 1);
    project.write("agent_workflow/flow/agent_io/source/in.json", "[]");
    project.agac(&clean_args(&["--target", "--prune", "-f"])).exits(0);
    project.write("agent_workflow/flow/agent_io/source/mine.csv", "id\n1");
    project.agac(&clean_args(&["-f"])).exits(0).says("mine.csv may be input");
    assert_eq!(files(&project.io("source")).len(), 2);
}

#[test]
fn nothing_is_deleted_during_a_run() {
    let mock = Mock::new(|request| echo(request).after(Duration::from_secs(300)));
    let project = Project::new(SINGLE).served_by(&mock);
    let mut run = project.rows(numbered(1)).spawn(&["run", "-a", "flow"]);
    mock.wait_for(1);
    let outputs = ["--all", "--prune"].map(|flag| project.agac(&clean_args(&[flag, "-f"])));
    run.kill().unwrap();
    run.wait().unwrap();
    for output in outputs {
        output.exits(1).says("another agac process");
    }
    assert!(project.io("staging/in.json").exists());
}

#[test]
fn pruning_leaves_what_a_first_run_would_have_stored() {
    let (project, mock) = finished_run(DIAMOND, 200);
    let edited = DIAMOND.replace("\"B ", "\"Be ").replace("name: d,", "name: e,");
    project.workflow(&edited).rows(numbered(3)).run(&[]).exits(0);
    project.run(&["--fresh"]).exits(0);
    let lineage = || {
        let id = project.column("a", "/source_guid")[0].clone();
        project.agac(&["lineage", "-w", "flow", id.as_str().unwrap(), "--json"]).json()
    };
    let before = store_stats(&project);
    let records = project.records("e");
    let tree = lineage();

    project.agac(&clean_args(&["--prune", "--keep-days", "1", "-f"])).exits(0);
    project.agac(&clean_args(&["--prune"])).exits(1).says("197 rows");
    assert_eq!(store_stats(&project)["held"]["calls"], before["held"]["calls"]);

    project.agac(&clean_args(&["--prune", "-f"])).exits(0);
    let after = store_stats(&project);
    assert_eq!(after["held"], json!({"rows": 3, "results": 12, "calls": 12}));
    assert!(after["bytes"].as_u64() < before["bytes"].as_u64(), "{before} {after}");
    mock.take();
    project.run(&[]).exits(0);
    assert_eq!((mock.take().len(), project.records("e"), lineage()), (0, records, tree));
    project.agac(&clean_args(&["--prune"])).exits(0).says("nothing to delete");

    project.workflow(DIAMOND).rows(numbered(2)).run(&[]).exits(0);
    project
        .agac(&clean_args(&["--prune", "-f"]))
        .exits(0)
        .says("1 row, 6 results and 8 model calls");
}

#[test]
fn pruning_keeps_answers_that_the_next_run_would_use() {
    let (project, mock) = finished_run(DIAMOND, 3);
    project.run(&["--record-limit", "1"]).exits(0);
    project.agac(&clean_args(&["--prune", "-f"])).exits(0).says("left out are kept");
    project.run(&[]).exits(0);
    assert_eq!(mock.take().len(), 0);

    let limited = format!("defaults: {{record_limit: 1}}{DIAMOND}");
    project.workflow(&limited).run(&[]).exits(0);
    project.agac(&clean_args(&["--prune", "-f"])).exits(0).says("left out are kept");
    project.workflow(DIAMOND).rows(json!([{"wrong": "export"}])).run(&[]).exits(1);
    project.agac(&clean_args(&["--prune", "-f"])).exits(0);
    project.rows(numbered(3)).run(&[]).exits(0);
    assert_eq!(mock.take().len(), 0);

    // An edit that fails, and one that runs out of quota, are both reverted.
    for (status, kind, code) in [(400, "invalid_request_error", 1), (429, "insufficient_quota", 5)]
    {
        mock.script(move |_| Reply::error(status, kind));
        project.workflow(&DIAMOND.replace("\"A ", "\"Ay ")).run(&[]).exits(code);
        project.agac(&clean_args(&["--prune", "-f"])).exits(0);
        mock.take();
        project.workflow(DIAMOND).run(&[]).exits(0);
        assert_eq!(mock.take().len(), 0);
    }
}

#[test]
fn a_verdict_that_rows_share_is_pruned_with_the_last_of_them() {
    let mock = Mock::new(|request| {
        if request.has("Be kind") {
            Reply::json(json!({"passed": true, "reason": "fine"}))
        } else {
            Reply::json(json!({"v": if request.has("r3") { "odd" } else { "same" }}))
        }
    });
    let judged = "expect: {expectations: [{type: llm_judge, field: v, params: {rule: Be kind}}]}";
    let project = Project::new(&SINGLE.replace("name: a", &format!("name: a, {judged}")));
    let project = project.served_by(&mock);
    project.rows(numbered(3)).run(&[]).exits(0);
    assert_eq!(mock.take().len(), 5);
    project.rows(json!([{"id": "r2"}])).run(&[]).exits(0);
    project
        .agac(&clean_args(&["--prune", "-f"]))
        .exits(0)
        .says("2 rows, 2 results and 3 model calls");
    project.rows(numbered(2)).run(&[]).exits(0);
    assert_eq!(mock.take().len(), 1);
}

#[test]
fn pruning_keeps_the_current_call_of_a_run_level_action() {
    let workflow = "
state: {v: none}
actions:
  - {name: once, granularity: run, prompt: First, schema: {v: string!}}
  - {name: a, dependencies: [once], prompt: 'A {{ source.id }}', schema: {v: string!}}
";
    let (project, _mock) = finished_run(workflow, 1);
    project.workflow(&workflow.replace("First", "Second")).run(&[]).exits(0);
    project.agac(&clean_args(&["--prune", "-f"])).exits(0);
    let traces = project.agac(&["traces", "-w", "flow", "-a", "once"]).exits(0).stdout;
    assert!(traces.contains("Second") && !traces.contains("First"), "{traces}");
}
