//! Tests the limits on small project files that would expand enormously when they are loaded.

use serde_json::json;

use super::{model_action, project};

const TOO_LARGE: &str = "come to more than 32 MB";

#[test]
fn versions_may_not_multiply_a_long_action() {
    let long = format!("{{{{ source.n }}}} {}", "Be brief. ".repeat(10_000));
    let versions = |last: usize| json!({"versions": {"range": [1, last]}});
    let tags = "{{ source.n }}".repeat(500);
    for (prompt, intent) in [(&*long, ""), ("$store.Long", ""), (&*tags, ""), ("Hi", &long[14..])] {
        for (last, code) in [(3, 0), (1000, 1)] {
            let mut action = model_action("a", prompt, versions(last));
            action["intent"] = json!(intent);
            let project = project(&[action], 1);
            project
                .write("prompt_store/store.md", format!("{{prompt Long}}\n{long}\n{{end_prompt}}"));
            let output = project.agac(&["validate"]).exits(code);
            assert_eq!(output.stderr.contains(TOO_LARGE), code == 1);
        }
    }
}

#[test]
fn a_versions_value_may_not_be_repeated_without_end() {
    let versions = json!({"versions": {"range": ["x".repeat(100_000)]}});
    let project = project(&[model_action("a", &"${i}".repeat(100_000), versions)], 1);
    project.agac(&["validate"]).exits(1).says(TOO_LARGE);
}

#[test]
fn variables_that_double_are_refused_without_being_shown() {
    let project = project(&[model_action("a", "{{ source.n }}", json!({}))], 1);
    let doubling = |lines: usize| {
        let lines = (0..lines).map(|n| format!("V{}=${{V{n}}}${{V{n}}}\n", n + 1));
        format!("V0=password\n{}", lines.collect::<String>())
    };
    project.write(".env", doubling(8)).agac(&["validate"]).exits(0);
    project.write(".env", doubling(60));
    let output = project.agac(&["validate"]).exits(1).says("more than 1 MB").says(".env:18:1");
    assert!(!output.stderr.contains("password"));
}

#[test]
fn a_long_guard_reports_its_first_errors_with_their_locations() {
    let lines = (0..3_000).map(|n| {
        let name = if n < 2_000 { "source" } else { "sorce" };
        format!("      {name}.n == {n} OR\n")
    });
    let project = project(&[], 1);
    project.workflow(&format!(
        "actions:\n  - name: a\n    prompt: Hi\n    guard: >\n{}      false",
        lines.collect::<String>()
    ));
    let output =
        project.agac(&["validate"]).exits(1).says("flow.yml:2006:7").says("flow.yml:2025:7");
    assert_eq!(output.stderr.matches("unknown name `sorce`").count(), 20);
}
