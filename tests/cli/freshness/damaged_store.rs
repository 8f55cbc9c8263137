//! Tests a store that is damaged, or that the user who reads it cannot write to.

use std::fs;

use crate::running::{SINGLE, finished_run};

#[test]
fn a_truncated_or_empty_store_is_refused_with_a_hint() {
    let (project, mock) = finished_run(SINGLE, 30);
    let file = project.io("store/flow.agac.db");
    let whole = fs::read(&file).unwrap();
    project.agac(&["doctor", "--offline"]).exits(0).says("is sound");
    for length in [whole.len() / 2, 0] {
        fs::write(&file, &whole[..length]).unwrap();
        project.run(&[]).exits(1).says("hint: the store is damaged");
        project.agac(&["records", "-w", "flow"]).exits(1).says("hint: the store is damaged");
        project.agac(&["doctor", "--offline"]).exits(1).says("the store is damaged");
        assert_eq!(fs::read(&file).unwrap().len(), length);
    }
    assert!(mock.take().is_empty());
    fs::remove_file(&file).unwrap();
    project.run(&[]).exits(0);
}

#[cfg(unix)]
#[test]
fn reading_records_needs_no_write_permission() {
    use std::os::unix::fs::MetadataExt;
    use std::os::unix::process::CommandExt;

    const NOBODY: u32 = 65534;
    let (project, _mock) = finished_run(SINGLE, 2);
    // Another user may not be able to enter the folder that the program was built in.
    let program = project.root().join("agac");
    fs::copy(env!("CARGO_BIN_EXE_agac"), &program).unwrap();
    let project = project.run_by(program);
    let change_mode = |mode| {
        let mut chmod = std::process::Command::new("chmod");
        assert!(chmod.args(["-R", mode]).arg(project.root()).status().unwrap().success());
    };
    change_mode("a+rX,a-w");
    let mut command = project.command(&["records", "-w", "flow", "-f", "jsonl"]);
    if project.root().metadata().unwrap().uid() == 0 {
        command.uid(NOBODY).gid(NOBODY);
    }
    let output = command.output().unwrap();
    change_mode("u+w");
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().count(), 2);
}
