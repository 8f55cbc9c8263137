//! Tests workflows with long chains of actions.

use serde_json::{Value, json};

use super::{model_action, open_store, project, valid_model, write_actions};
use crate::support::{Mock, Project, Reply, files};

/// Returns `length` actions, each of which reads the one before it and has the keys of `more`.
fn chain(length: usize, more: &Value) -> Vec<Value> {
    let mut actions = vec![model_action("a0", "{{ source.n }}", more.clone())];
    for number in 1..length {
        let above = format!("a{}", number - 1);
        let action =
            model_action(&format!("a{number}"), &format!("{{{{ {above}.out }}}}."), more.clone());
        actions.push(super::with_keys(action, json!({"dependencies": [above]})));
    }
    actions
}

fn all_records(project: &Project) -> Value {
    project.agac(&["records", "-w", "flow"]).exits(0).json()
}

#[test]
fn a_long_chain_gives_the_same_records_in_every_mode() {
    let mock = Mock::new(|request| {
        let first_line = request.text().lines().next().unwrap().to_owned();
        Reply::json(json!({"out": first_line}))
    });
    let results = ["auto", "parallel", "sequential"].map(|mode| {
        let mut actions = chain(14, &json!({}));
        actions[10]["guard"] = json!({"condition": "source.n != 1", "on_false": "filter"});
        let project = project(&actions, 3).served_by(&mock);
        project.run(&["-e", mode]).exits(0);
        actions[11]["prompt"] = json!("{{ a10.out }}!");
        write_actions(&project, &actions);
        project.run(&["-e", mode]).exits(0);
        (mock.take().len(), all_records(&project))
    });
    // Ten actions see all three rows and four see two. The edit then redoes the last three.
    assert_eq!(results[0].0, 10 * 3 + 4 * 2 + 3 * 2);
    assert_eq!(results[0], results[1]);
    assert_eq!(results[0], results[2]);
}

#[test]
fn listing_all_records_equals_listing_each_action_in_name_order() {
    let mock = valid_model();
    let mut actions = chain(12, &json!({}));
    let project = project(&actions, 2).served_by(&mock);
    project.run(&[]).exits(0);
    // The records from here down are outdated.
    actions[9]["prompt"] = json!("{{ a8.out }}!");
    write_actions(&project, &actions);
    let mut names: Vec<_> = (0..12).map(|number| format!("a{number}")).collect();
    names.sort();
    let each: Vec<_> = names.iter().flat_map(|name| project.records(name)).collect();
    assert_eq!(each.iter().filter(|record| record["_state"] == "outdated").count(), 6);
    assert_eq!(all_records(&project), json!(each));
    for field in ["_state", "lineage.0", "root_target_id", "content.a2.out", "content.source"] {
        let pointer = format!("/{}", field.replace('.', "/"));
        let shown = each
            .iter()
            .filter(|record| record["_state"] != "outdated" || !field.starts_with("content"));
        let wanted: Value = shown.filter_map(|record| record.pointer(&pointer).cloned()).collect();
        let printed = project.agac(&["records", "-w", "flow", "--field", field]).exits(0).json();
        assert_eq!(printed, wanted, "{field}");
    }
}

#[test]
fn one_actions_records_are_read_without_loading_unrelated_tasks() {
    let mock = valid_model();
    let actions = ["a", "b", "c"].map(|name| model_action(name, "{{ source.n }}", json!({})));
    let project = project(&actions, 2).served_by(&mock);
    project.run(&[]).exits(0);
    open_store(&project)
        .execute("UPDATE tasks SET notes = 'damaged' WHERE action = 'b'", [])
        .unwrap();
    assert_eq!(project.records("a").len(), 2);
    project.agac(&["records", "-w", "flow", "-a", "b"]).exits(1);
}

#[test]
fn a_removed_row_is_deleted_from_every_folder_of_a_chain() {
    let mock = valid_model();
    let project = project(&chain(10, &json!({"output_format": "records"})), 3).served_by(&mock);
    project.run(&[]).exits(0);
    project.rows(json!([{"n": 0}, {"n": 2}]));
    project.run(&[]).exits(0);
    for number in 0..10 {
        let kept = files(&project.io(&format!("target/a{number}")));
        let records = kept.values().map(|text| serde_json::from_str::<Value>(text).unwrap());
        let mut rows: Vec<_> =
            records.map(|record| record["content"]["source"]["n"].as_u64()).collect();
        rows.sort();
        assert_eq!(rows, [Some(0), Some(2)]);
    }
}
