//! Nothing is paid for twice when a store, its lock or its workflow's name goes.

use std::fs;

use super::*;
use crate::resuming::{finished, prompts};

fn delete(project: &Project, path: &str) {
    let path = project.io(path);
    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
}

#[test]
fn a_deleted_lock_lets_no_second_writer_in() {
    let held = HeldModel::new(10);
    let run = held.start_run();
    delete(&held.project, "store/flow.agac.lock");
    held.project.run(&[]).exits(1).says("another agac process");
    held.project.agac(&["clean", "-a", "flow", "--all", "-f"]).exits(1).says("another agac");
    held.release();
    assert_eq!(exit_code(run), Some(0));
    held.assert_paid_once(10);
}

#[test]
fn a_store_that_is_deleted_in_mid_run_is_written_again() {
    for path in
        ["store", "store/flow.agac.db", "store/flow.agac.db-wal", "store/flow.agac.db-shm", ""]
    {
        let held = HeldModel::new(3);
        held.release();
        held.project.run(&[]).exits(0);
        held.project.rows(numbered(20));
        held.hold();
        let run = held.start_run();
        delete(&held.project, path);
        held.project.rows(numbered(20)).run(&[]).exits(1).says("another agac process");
        held.release();
        assert_eq!(exit_code(run), Some(1), "{path}");
        assert!(log(&held.project).contains("written again"), "{}", log(&held.project));
        held.assert_paid_once(20);
    }
}

#[test]
fn a_store_that_is_put_back_in_mid_run_is_not_overwritten() {
    let held = HeldModel::new(4);
    let run = held.start_run();
    delete(&held.project, "store");
    held.project.write("agent_workflow/flow/agent_io/store/flow.agac.db", "a backup");
    held.release();
    assert_eq!(exit_code(run), Some(1));
    assert!(log(&held.project).contains("flow.agac.recovered"));
    let store = held.project.io("store/flow.agac.db");
    assert_eq!(fs::read_to_string(&store).unwrap(), "a backup");

    fs::rename(held.project.io("store/flow.agac.recovered"), store).unwrap();
    held.assert_paid_once(4);
}

fn rename_workflow(project: &Project) {
    let shelf = project.root().join("agent_workflow");
    fs::remove_file(shelf.join("flow/agent_config/flow.yml")).unwrap();
    fs::rename(shelf.join("flow"), shelf.join("orders")).unwrap();
    project.write("agent_workflow/orders/agent_config/orders.yml", SINGLE);
}

#[test]
fn a_renamed_workflow_keeps_its_store() {
    let (project, mock) = finished(SINGLE, 3);
    rename_workflow(&project);
    let records = project.agac(&["records", "-w", "orders"]).exits(0).json();
    assert_eq!(records.as_array().unwrap().len(), 3);
    let plan = project.agac(&["plan", "-a", "orders", "--json"]).exits(0).json();
    assert_eq!(plan["total"]["calls"], 0);

    project.write("agent_workflow/orders/agent_io/staging/in.json", numbered(4).to_string());
    project.agac(&["run", "-a", "orders"]).exits(0);
    assert_eq!(prompts(&mock), ["A r4"]);
}

#[test]
fn a_renamed_workflow_with_several_stores_is_refused() {
    let (project, mock) = finished(SINGLE, 3);
    fs::copy(project.io("store/flow.agac.db"), project.io("store/old.agac.db")).unwrap();
    rename_workflow(&project);
    project.agac(&["run", "-a", "orders"]).exits(1).says("flow.agac.db, old.agac.db");
    assert!(mock.take().is_empty());
}

#[test]
fn a_workflow_that_shares_a_folder_does_not_take_the_others_store() {
    let (project, _mock) = finished(SINGLE, 2);
    project.write(
        "agent_workflow/orders/agent_config/orders.yml",
        SINGLE.replace("name: a", "name: b"),
    );
    let link = project.root().join("agent_workflow/orders/agent_io");
    std::os::unix::fs::symlink(project.io(""), link).unwrap();
    project.agac(&["run", "-a", "orders"]).exits(0);
    assert_eq!(project.records("a").len(), 2);
    assert!(project.io("target/a").is_dir() && project.io("store/orders.agac.db").is_file());
}
