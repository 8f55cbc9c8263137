//! Tests that an extreme template is refused, or fails its record, with a message that names the
//! limit that it passed.

use serde_json::json;

use super::{model_action, project, valid_model};
use crate::support::{Output, Project};

const STEP_LIMIT: &str = "2 million steps";
const DEPTH_LIMIT: &str = "nest more than 200 deep";
const PADDING_LIMIT: &str = "add up to over 1000000";
const NAMESPACE_ERROR: &str = "a namespace cannot be stored";

/// Returns a template that runs `step` in a long loop, in which `ns.x` starts as a list.
fn looped(step: &str) -> String {
    format!("{{% set ns = namespace(x=[1]) %}}{{% for _ in range(90000) %}}{step}{{% endfor %}}")
}

/// Returns templates that mean the same in a prompt and in a workflow file, each with the message
/// of its limit.
fn extreme_templates() -> Vec<(String, &'static str)> {
    let doubling = |twice: &str| {
        format!(
            "{{% macro grow(x, n) %}}{{{{ grow({twice}, n - 1) if n else x | string }}}}\
             {{% endmacro %}}{{{{ grow(['x' * 9999], 45) }}}}"
        )
    };
    vec![
        (format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(20_000)), "500 `elif`"),
        (format!("{{{{ 1{} }}}}", " + 1".repeat(50_000)), "500 operators"),
        (format!("{{{{ {}1 }}}}", "not ".repeat(50_000)), "500 operators"),
        (format!("{{{{ 'a'{} }}}}", " | upper".repeat(50_000)), "500 operators"),
        (format!("{{{{ 'a'{} }}}}", "[0]".repeat(50_000)), "500 operators"),
        ("{{ '%9999999999s' | format(1) }}".into(), PADDING_LIMIT),
        ("{{ '{:>9999999999}'.format(1) }}".into(), PADDING_LIMIT),
        ("{{ '{:.999999999f}'.format(1.5) }}".into(), PADDING_LIMIT),
        ("{{ ('{0}' * 9999).format('x' * 1000000) }}".into(), STEP_LIMIT),
        ("{{ 'x' * 99999999 ~ 'y' }}".into(), STEP_LIMIT),
        ("{{ (['x' * 999999] * 999999) ~ '' }}".into(), STEP_LIMIT),
        ("{{ ('a ' * 99999) | wordwrap(1, true, 'x' * 99999) }}".into(), STEP_LIMIT),
        ("{{ range(99999) | join('x' * 99999) }}".into(), STEP_LIMIT),
        (looped("{% set ns.x = ns.x + ns.x %}"), STEP_LIMIT),
        (looped("{% set ns.x = [ns.x] %}"), DEPTH_LIMIT),
        (looped("{% set ns.x = dict(x=ns.x) %}"), DEPTH_LIMIT),
        (looped("{% set ns.x = ns %}"), NAMESPACE_ERROR),
        (looped("{% set ns.x = ns.x + [ns] %}"), NAMESPACE_ERROR),
        (looped("{% set ns.x = cycler(ns.x) %}"), "cannot hold another"),
        (looped("{{ loop.cycle(*[]) }}"), "no items to cycle through"),
        (doubling("dict(a=x, b=x)"), STEP_LIMIT),
        (doubling("[x, x]"), STEP_LIMIT),
        (doubling("x + x"), STEP_LIMIT),
    ]
}

/// Runs a workflow whose only prompt ends in `template`.
fn run_prompt(template: &str) -> Output {
    let project = project(&[model_action("a", "$store.Odd", json!({}))], 1);
    let block = format!("{{prompt Odd}}\n{{{{ source.n }}}}{template}\n{{end_prompt}}\n");
    project.write("prompt_store/store.md", block).run(&[])
}

#[test]
fn an_extreme_prompt_names_its_limit() {
    for (template, limit) in extreme_templates() {
        run_prompt(&template).exits(1).says(limit);
    }
}

#[test]
fn an_extreme_workflow_file_names_its_limit() {
    for (template, limit) in extreme_templates() {
        let project = Project::new(&format!("{template}\nactions: []"));
        project.agac(&["validate"]).exits(1).says(limit).says("flow.yml:2:");
    }
}

#[test]
fn operations_that_only_prompts_have_are_limited_too() {
    let lists = "{% set a = [] %}{% set b = [] %}";
    let appended = "{% set new = [] %}{{ ns.x.append(new) }}{% set ns.x = new %}";
    for (template, limit) in [
        ("{{ '%9999999999s' % source.n }}".to_owned(), PADDING_LIMIT),
        ("{{ '%.999999999f' % source.n }}".to_owned(), PADDING_LIMIT),
        (format!("{lists}{{{{ a.append(b) }}}}{{{{ b.append([a]) }}}}"), "cannot hold itself"),
        (looped(appended).replace("[1]", "[]"), DEPTH_LIMIT),
    ] {
        run_prompt(&template).exits(1).says(limit);
    }
}

#[test]
fn a_prompt_within_the_limits_renders() {
    let branches: String =
        (1..500).map(|n| format!("{{% elif source.n + 499 == {n} %}}b{n}")).collect();
    let template = format!(
        "{{% if false %}}{branches}{{% endif %}} {{{{ source.n{} }}}} \
         {{% set ns = namespace(x=[]) %}}{{% for i in range(5000) %}}\
         {{% set ns.x = ns.x + [{{'i': i}}] %}}{{% endfor %}}{{{{ ns.x | length }}}} \
         {{{{ 2 is in [source.n, 1 + 1] }}}} {{{{ '%.9999999s' % 'cut' }}}} \
         {{% for _ in [1] | chain([2], [3]) %}}{{{{ loop.cycle('a', 'b') }}}}{{% endfor %}}",
        " + 1".repeat(490)
    );
    let mock = valid_model();
    let project = project(&[model_action("a", "$store.Long", json!({}))], 1).served_by(&mock);
    project.write("prompt_store/store.md", format!("{{prompt Long}}\n{template}\n{{end_prompt}}"));
    project.run(&[]).exits(0);
    let text = mock.take()[0].text();
    assert!(text.contains("b499 490 5000 True cut aba"), "{text}");
}

#[test]
fn an_error_after_a_sum_keeps_its_location() {
    let project =
        Project::new("{% set all = [1] + [2] * 2 %}{{ all | length + missing }}\nactions: []");
    project
        .agac(&["validate"])
        .exits(1)
        .says(&format!(" {}\n", "^".repeat(22)))
        .says("flow.yml:2:33");
}

#[test]
fn putting_seed_data_into_a_value_costs_no_step_for_each_of_its_parts() {
    let body = "{% set ns.all = seed.items %}{% set pair = {'all': seed.items, 'one': item} %}";
    let prompt = format!(
        "{{% set ns = namespace() %}}{{% for item in seed.items %}}{body}{{% endfor %}}\
         {{{{ ns.all | length }}}} {{{{ source.n }}}}"
    );
    let scope = json!({"context_scope": {"seed": {"items": "$file:items.json"}}});
    let mock = valid_model();
    let project = project(&[model_action("a", &prompt, scope)], 1).served_by(&mock);
    let items: Vec<_> = (0..5_000).map(|id| json!({"id": id, "name": "rye"})).collect();
    project.write("seed_data/items.json", json!(items).to_string()).run(&[]).exits(0);
    assert!(mock.take()[0].has("5000 0"));
}
