//! Tests on random workflows that stepping to the end gives the same records and state as `agac
//! run`.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{next, start};
use crate::running::numbered;
use crate::support::{Project, files};

/// Generates a workflow with run-level actions, guards and routes. The fake vendor's answers depend
/// on the prompt, so any difference in what an action reads shows in the results.
fn random_workflow(rng: &mut Rng) -> String {
    let mut actions = Vec::new();
    let mut earlier_actions: Vec<String> = Vec::new();
    let schema = json!({"fields": [
        {"id": "v", "type": "string", "required": true},
        {"id": "way", "type": "string", "enum": ["x", "y"], "required": true},
    ]});
    for id in 0..rng.usize(3..=7) {
        let needs: Vec<_> = earlier_actions.iter().filter(|_| rng.u8(..5) < 2).cloned().collect();
        let read = needs.first().map(|need| format!("{{{{ {need}.v if {need} else '-' }}}}"));
        let prompt =
            format!("{id} {{{{ state.v }}}} {{{{ source.id }}}} {}", read.unwrap_or_default());
        let name = format!("a{id}");
        let mut action =
            json!({"name": name, "dependencies": needs, "prompt": prompt, "schema": schema});
        match (rng.u8(..6), needs.first()) {
            (0 | 1, _) => {
                action["granularity"] = "run".into();
                action["prompt"] = format!("{id} {{{{ state.v }}}}").into();
            }
            (2, Some(need)) => {
                let on_false = rng.choice(["filter", "skip"]);
                action["guard"] =
                    json!({"condition": format!("{need}.way == state.way"), "on_false": on_false});
            }
            (3, need) => {
                let x = format!("x{id}");
                let y = format!("y{id}");
                let mut route =
                    json!({"route": format!("r{id}"), "cases": {"x": [x]}, "default": [y]});
                match need {
                    Some(need) if rng.bool() => route["on"] = format!("{need}.way").into(),
                    _ => {
                        route["on"] = "state.way".into();
                        route["dependencies"] = json!(needs);
                    }
                }
                for case in [&x, &y] {
                    actions.push(json!({"name": case, "prompt": "{{ state.v }} {{ source.id }}", "schema": schema}));
                }
                actions.push(route);
                action = json!({"join": name, "of": [x, y]});
            }
            _ => {}
        }
        actions.push(action);
        earlier_actions.push(name);
    }
    let defaults = "defaults: {model_vendor: agac-provider}\nstate: {v: start, way: x}";
    format!("{defaults}\nactions: {}", Value::from(actions))
}

#[test]
fn stepping_gives_the_records_of_a_run() {
    let mut runs_that_changed_state = 0;
    for seed in 0..12 {
        let workflow = random_workflow(&mut Rng::with_seed(seed));
        let project = Project::new(&workflow);
        project.rows(numbered(4)).run(&[]).exits(0);
        let id = start(&project, &[]);
        assert!((0..30).any(|_| next(&project, &[], 0)["completed"] == true), "{workflow}");
        let run_target = files(&project.io("target"));
        assert_eq!(
            files(&project.root().join(".agac/runs").join(id).join("target")),
            run_target,
            "{workflow}"
        );
        runs_that_changed_state += usize::from(!run_target["state.json"].contains("start"));
    }
    assert!(runs_that_changed_state > 5, "{runs_that_changed_state}");
}
