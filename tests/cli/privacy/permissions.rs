//! Tests the Unix permissions of temporary copies and of files that agac rewrites.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::running::{SINGLE, echo, numbered};
use crate::support::{Mock, Project, files};

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
fn an_export_keeps_the_permissions_of_the_file_that_it_replaces() {
    let mock = Mock::new(echo);
    let project = Project::new(SINGLE).served_by(&mock);
    project.rows(numbered(1)).run(&[]).exits(0);
    for (name, wanted) in [("a.csv", 0o600), ("a.json", 0o640), ("a.parquet", 0o666)] {
        let file = project.write(name, "").root().join(name);
        set_mode(&file, wanted);
        project.agac(&["records", "-w", "flow", "-o", name]).exits(0);
        assert_eq!(mode(&file), wanted, "{name}");
        assert!(file.metadata().unwrap().len() > 0);
    }
}

#[test]
fn a_run_keeps_the_permissions_of_the_results_that_it_rewrites() {
    let flow = "actions:
  - {name: a, prompt: 'A {{ source.id }}', schema: {v: string!}}
  - {name: b, prompt: 'A {{ source.id }}', schema: {v: string!}, output_format: jsonl}";
    let mock = Mock::new(echo);
    let project = Project::new(flow).served_by(&mock);
    project.rows(numbered(1)).run(&[]).exits(0);
    let before = files(&project.io("target"));
    let mut paths: Vec<_> = before.keys().map(|name| project.io("target").join(name)).collect();
    paths.push(project.io("logs/run_results.json"));
    for path in &paths {
        set_mode(path, 0o600);
    }
    project.workflow(&flow.replace("'A ", "'B ")).run(&[]).exits(0);
    assert_ne!(files(&project.io("target")), before);
    for path in &paths {
        assert_eq!(mode(path), 0o600, "{}", path.display());
    }
}

#[test]
fn scratch_folders_are_private() {
    let scratch = tempfile::tempdir().unwrap();
    let flow = format!("defaults: {{split_method: split}}\n{}", SINGLE.replace(".id", ".content"));
    let project = Project::new(&flow).env("TMPDIR", scratch.path().to_str().unwrap());
    // The splitter runs while the folders exist.
    let splitter = format!(
        "import pathlib\ndef split(text, *_):\n    \
         print('modes', [oct(path.stat().st_mode)[-3:] for path in pathlib.Path({}).iterdir()])\n    \
         return [text]\n",
        json!(scratch.path())
    );
    project.write("tools/split.py", splitter).stage("note.md", "Hello");
    project.agac(&["plan", "-a", "flow"]).exits(0).says("modes ['700']");
    project.run(&["--sandbox"]).exits(0).says("modes ['700']");
    assert_eq!(mode(&project.io("sandbox")), 0o700);

    let run = project.agac(&["start", "flow"]).exits(0).stdout;
    assert_eq!(mode(&project.root().join(".agac/runs").join(run.trim())), 0o700);
}
