//! Tests that all actions that read a seed file share one copy of it, without seeing each other's
//! changes.

use serde_json::{Value, json};

use super::{TOOL_HEAD, model_action, open_store, project, tool_action, valid_model};
use crate::support::Project;

fn write_seed(project: &Project, name: &str, value: &Value) {
    project.write(&format!("agent_workflow/flow/seed_data/{name}"), value.to_string());
}

#[cfg(target_os = "linux")]
#[test]
fn more_readers_of_a_seed_take_no_more_memory() {
    let rates: Value = (0..20_000).map(|n| (n.to_string(), json!({"cents": n}))).collect();
    let plain = json!({"rates": "$file:rates.json"});
    let files = json!({"0": "$file:rates.json"});
    let chosen = json!({"rates": {"select_by": "source.n", "files": files}});
    let mock = valid_model();
    let peak = |versions: usize| {
        let scopes = [
            json!({"seed": plain}),
            json!({"seed": chosen}),
            json!({"seed": plain, "observe": ["source.n", "seed.rates.7"]}),
            json!({"seed": plain, "drop": ["seed.rates.8"]}),
        ];
        let actions = scopes.iter().enumerate().map(|(number, scope)| {
            let more = json!({"context_scope": scope, "versions": {"range": [1, versions]}});
            model_action(
                &format!("a{number}"),
                "{{ source.n }} costs {{ seed.rates.7.cents }}",
                more,
            )
        });
        let project = project(&actions.collect::<Vec<_>>(), 1).served_by(&mock);
        write_seed(&project, "rates.json", &rates);
        super::peak_mb(&project, &["run", "-a", "flow"])
    };
    let few = peak(2);
    let many = peak(10);
    assert!(many < few + 40, "{few} MB for 8 readers, and {many} MB for 40");
    let requests = mock.take();
    assert_eq!(requests.len(), 48);
    assert!(requests.iter().all(|request| request.has("0 costs 7")));
}

#[test]
fn one_actions_drop_leaves_the_shared_seed_whole_for_others() {
    let seed = json!({"staff": "$file:staff.json"});
    let observe = ["source.n", "seed.staff.ann"];
    let hiding = json!({"seed": seed, "observe": observe, "drop": ["seed.staff.ann.pay"]});
    let showing = json!({"seed": seed, "observe": observe});
    let actions = [
        model_action("hide", "Hide {{ seed.staff }}", json!({"context_scope": hiding})),
        model_action("show", "Show {{ seed.staff }}", json!({"context_scope": showing})),
    ];
    let mock = valid_model();
    let project = project(&actions, 2).served_by(&mock);
    write_seed(&project, "staff.json", &json!({"ann": {"desk": 4, "pay": 77}}));
    project.run(&[]).exits(0);
    let requests = mock.take();
    assert_eq!(requests.len(), 4);
    for request in requests {
        let mentions = if request.has("Show") { 2 } else { 0 };
        assert_eq!(request.text().matches("desk").count(), 2, "{}", request.text());
        assert_eq!(request.text().matches("77").count(), mentions, "{}", request.text());
    }
}

/// Version 1 of the store hashed the whole text of a `select_by` seed into the digest of what each
/// record observes.
#[test]
fn a_task_that_version_1_stored_with_a_chosen_seed_is_not_redone() {
    let seed = json!({"rates": {"select_by": "source.n", "files": {"0": "$file:rates.json"}}});
    let scope = json!({"seed": seed, "observe": ["source.n", "seed.rates.post"]});
    let project = project(&[tool_action("price", json!({"context_scope": scope}))], 1);
    let function = "@udf_tool\ndef price(data):\n    print('priced')\n    \
                    return {'out': str(data['seed']['rates.post'])}";
    project.write("tools/work.py", format!("{TOOL_HEAD}{function}"));
    write_seed(&project, "rates.json", &json!({"post": 3}));
    project.run(&[]).exits(0).says("priced");

    let store = open_store(&project);
    let run: String = store.query_row("SELECT name FROM runs", [], |row| row.get(0)).unwrap();
    let variables = json!({
        "source": {"n": 0},
        "seed": {"rates": {"post": 3}},
        "workflow": {"name": "flow", "run_id": run},
    });
    let seen = json!([variables, []]).to_string();
    let framed = [&(seen.len() as u64).to_le_bytes(), seen.as_bytes()].concat();
    let digest = blake3::hash(&framed);
    store.execute("UPDATE tasks SET observed = ?", [&digest.as_bytes()[..16]]).unwrap();
    drop(store);
    assert!(!project.run(&[]).exits(0).stderr.contains("priced"));

    write_seed(&project, "rates.json", &json!({"post": 4}));
    project.run(&[]).exits(0).says("priced");
    assert_eq!(project.column("price", "/content/price/out"), json!(["4"]));
}
