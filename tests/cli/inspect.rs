//! Tests what valid workflows compile to, as `agac inspect` shows it: levels, templates, versions
//! and the digest of each action's definition.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::Project;

/// Returns the value of `key` for every action in `agac inspect --json`.
fn action_values(project: &Project, key: &str) -> Value {
    let plan = project.agac(&["inspect", "-a", "flow", "--json"]).exits(0).json();
    plan["actions"].as_array().unwrap().iter().map(|action| action[key].clone()).collect()
}

#[test]
fn the_graph_is_shown_by_level() {
    let project = Project::new(
        "
description: Two judges and a verdict
defaults:
  context_scope: {observe: [source.id]}
actions:
  - name: verdict
    intent: Settle it
    dependencies: [taste]
    guard: {condition: taste_1.score > 2, on_false: skip}
    prompt: Decide
    json_mode: off
    context_scope:
      observe: [taste.*, source.id, source.note?]
  - name: taste
    versions: {param: judge, range: [1, 2]}
    model_name: judge-${judge}
    prompt: Taste
    schema: {score: integer!}
",
    );
    assert_snapshot!(project.agac(&["inspect", "-a", "flow"]).exits(0).stdout);
}

#[test]
fn without_a_scope_the_prompt_decides_the_observed_fields() {
    let project = Project::new(
        "
actions:
  - name: a
    prompt: '{{ source.box.width }} {{ source.note | default(0) }} {{ workflow.name }}'
",
    );
    assert_eq!(action_values(&project, "observe"), json!([["source.box", "source.note?"]]));
}

#[test]
fn inline_prompts_keep_their_record_tags() {
    let project = Project::new(
        r#"
# Comments may mention {{ source.text }}.
actions:
{% for lang in ["fr"] %}
  - name: a
    prompt: |
      {% for t in source.tags %}
      {{ t }} in {{ lang | upper }}
      {% endfor %}
{% if source.lang == lang %}
      same
{% elif lang %}
      other
{% endif %}
      {% if lang == "de" %}nie{% else %}{{ source.id }}{% endif %}
{% endfor %}
  - {name: b, prompt: "{{ source.a | default(\"x: y\") }}", model_name: "{{ 'm' ~ 1 }}"}
  - name: c
    prompt: {{ source.text }} first
  - name: d
    prompt: '{% raw %}{{ source.a }}{% endraw %} {{ source.b | join('', '') }}'
"#,
    );
    let first = "{% for t in source.tags %}\n{{ t }} in FR\n{% endfor %}\n\
                 {% if source.lang == (\"fr\") %}\nsame\n{% elif (\"fr\") %}\nother\n{% endif %}\n\
                 {{ source.id }}\n";
    let rest = [
        "{{ source.a | default(\"x: y\") }}",
        "{{ source.text }} first",
        "{{ source.a }} {{ source.b | join(', ') }}",
    ];
    assert_eq!(action_values(&project, "prompt"), json!([first, rest[0], rest[1], rest[2]]));
    assert_eq!(action_values(&project, "model_name")[1], "m1");
}

#[test]
fn macros_in_templates_are_global() {
    let project = Project::new(
        "
actions:
{{ step('a') }}
{% for name in ['b'] %}
{% include 'parts/step.yml' %}
{% endfor %}
{% import 'a.j2' as lib %}
{{ lib.step('c') }}
  - name: d
    prompt: |
      {{ load_prompt('shop.Ask') | dedent | indent(6) }}
",
    );
    let step = "{% macro step(name) %}\n  - name: {{ name }}\n    \
                prompt: {{ verb }} {{ source.text }}\n{% endmacro %}";
    project
        .write("templates/a.j2", step)
        .write("templates/b.jinja2", "{% set verb = 'Rate' %}")
        .write("templates/unused.j2", "{% broken")
        .write(
            "templates/parts/step.yml",
            "  - name: {{ name }}\n    prompt: {{ name }}{{ source.id }}",
        )
        .write("prompt_store/shop.md", "{prompt Ask}Ask\n{{ source.id }}{end_prompt}");
    let rate = "Rate {{ source.text }}";
    let expected = json!([rate, "b{{ source.id }}", rate, "Ask\n{{ source.id }}\n"]);
    assert_eq!(action_values(&project, "prompt"), expected);
}

#[test]
fn versions_fill_in_values_and_stored_prompts() {
    let project = Project::new(
        "
actions:
  - name: draft
    versions: {param: tone, range: [dry, warm]}
    model_name: m-{{ idx + 1 }}-{{ tone }}
    temperature: {{ idx / 2 }}
    prompt: $shop.Draft Be {{ tone }}.
  - name: polish
    versions: {param: tone, range: [dry, warm]}
    dependencies: ['draft_${tone}']
    prompt: 'After ${tone-1}: {{ draft_${tone}.text }}'
",
    );
    project.write(
        "prompt_store/shop.md",
        "{prompt Intro} Hi {end_prompt}\n\
         {prompt Draft}\n{{ load_prompt(\"shop.Intro\") }} ${tone} {{ source.id }}\n{end_prompt}",
    );
    assert_eq!(action_values(&project, "model_name")[1], "m-2-warm");
    assert_eq!(
        action_values(&project, "dependencies"),
        json!([[], [], ["draft_dry"], ["draft_warm"]])
    );
    let prompts = action_values(&project, "prompt");
    assert_eq!(prompts[0], "Hi dry {{ source.id }} Be {{ tone }}.");
    assert_eq!(prompts[3], "After dry: {{ draft_warm.text }}");
}

#[test]
fn the_definition_digest_changes_only_with_settings_that_affect_results() {
    let definition = |extra: &str, used: &str, unused: &str| {
        let project = Project::new(&format!(
            "actions:\n  - name: a\n    prompt: '{{{{ seed.used }}}} {{{{ source.id }}}}'\n    \
             context_scope: {{seed: {{used: a.txt}}, seed_path: {{unused: b.txt}}}}\n    {extra}"
        ));
        project.write("seed_data/a.txt", used).write("seed_data/b.txt", unused);
        action_values(&project, "definition")
    };
    let base = definition("", "a\n", "b");
    for extra in
        ["retry: false", "api_key: OTHER", "record_limit: 1", "intent: x", "request_timeout: 9"]
    {
        assert_eq!(definition(extra, "a\r\n", "edited"), base, "{extra}");
    }
    for extra in [
        "temperature: 0",
        "model_name: x",
        "schema: {a: string}",
        "guard: source.id",
        "reprompt: false",
    ] {
        assert_ne!(definition(extra, "a\n", "b"), base, "{extra}");
    }
    assert_ne!(definition("", "edited", "b"), base);
}
