//! Tests that a dropped field stays hidden in the copies that the operators on sets make of it.

use serde_json::{Value, json};

use super::{context, setup};
use crate::running::echo;

fn people() -> Value {
    json!([{"email": "SECRET", "phones": ["SECRET"], "people": [{"name": "p", "card": "SECRET"}]}])
}

/// Returns a model action with this `context_scope` and these other keys.
fn reader(keys: &str, scope: &str) -> String {
    format!(
        "{{name: read, {keys}, prompt: Read, schema: {{v: string!}}, context_scope: {{{scope}}}}}"
    )
}

fn unnesting(scope: &str) -> String {
    let reader = reader("dependencies: [person]", scope);
    format!("actions: [{{unnest: person, of: source.people}}, {reader}]")
}

#[test]
fn a_field_that_is_dropped_in_a_list_or_in_its_item_is_hidden_in_both() {
    for dropped in ["source.people.card", "source.people.0.card", "person.card"] {
        let workflow = unnesting(&format!("observe: [person.*, source.people], drop: [{dropped}]"));
        let (project, mock) = setup(&workflow, people(), echo);
        project.run(&[]).exits(0);
        let expected = json!({"person": {"name": "p"}, "source": {"people": [{"name": "p"}]}});
        assert_eq!(context(&mock.take()[0]), expected, "{dropped}");
    }
}

#[test]
fn a_drop_that_just_misses_a_field_of_the_items_is_refused() {
    for dropped in ["source.people.crad", "source.card"] {
        let workflow = unnesting(&format!("observe: [person.*], drop: [{dropped}]"));
        let (project, mock) = setup(&workflow, people(), echo);
        project.run(&[]).exits(1).says("does not match the field `source.people.card`");
        assert!(mock.take().is_empty());
    }
}

#[test]
fn the_items_stay_hidden_in_another_workflow() {
    let workflow =
        "actions: [{unnest: person, of: source.people}, {unnest: card, of: person.cards}]";
    let rows = json!([{"people": [{"cards": [{"bank": "b", "number": "SECRET"}]}]}]);
    let (project, mock) = setup(workflow, rows, echo);
    let reader =
        reader("dependencies: [card]", "observe: [card.*], drop: [source.people.cards.number]");
    let other = format!(
        "name: other\nupstream: [{{workflow: flow, actions: [card]}}]\nactions: [{reader}]"
    );
    project.write("agent_workflow/other/agent_config/other.yml", other);
    project.agac(&["run", "-a", "other", "--upstream"]).exits(0);
    assert_eq!(context(&mock.take()[0]), json!({"card": {"bank": "b"}}));
}

#[test]
fn a_groups_key_is_hidden_where_its_field_is_dropped() {
    let group = |name: &str, keys: &str| {
        format!("{{name: {name}, {keys}, prompt: '{{{{ group.count }}}}', schema: {{v: string!}}}}")
    };
    let first = group("first", "group_by: [source.email]");
    let second = group("second", "dependencies: [first], group_by: [group.key]");
    for keys in
        ["dependencies: [first]", "dependencies: [second]", "dependencies: [first], group_by: all"]
    {
        let reader = reader(keys, "observe: [group.*], drop: [source.email]");
        let (project, mock) =
            setup(&format!("actions: [{first}, {second}, {reader}]"), people(), echo);
        project.run(&[]).exits(0);
        let requests = mock.take();
        assert!(
            requests.len() == 3 && !requests.iter().any(|request| request.has("SECRET")),
            "{keys}"
        );
    }
}

#[test]
fn the_fields_of_an_actions_own_group_can_be_dropped() {
    let scope = "observe: [source.people], drop: [group.key, group.members.source.people.card]";
    let workflow = format!("actions: [{}]", reader("group_by: [source.email]", scope));
    let (project, mock) = setup(&workflow, people(), echo);
    project.run(&[]).exits(0);
    let members = json!([{"source": {"people": [{"name": "p"}]}}]);
    assert_eq!(context(&mock.take()[0]), json!({"group": {"count": 1, "members": members}}));
    let table = project.agac(&["inspect", "context", "read", "-a", "flow"]).exits(0).stdout;
    assert!(
        table.lines().any(|line| line.starts_with("group.key") && line.ends_with("dropped")),
        "{table}"
    );
}

#[test]
fn every_other_copy_of_a_dropped_field_is_hidden() {
    let person = "{unnest: person, of: source.people}";
    let group = |field: &str| {
        format!(
            "{{name: g, group_by: [{field}], prompt: '{{{{ group.count }}}}', schema: {{v: string!}}}}"
        )
    };
    let route = "{route: r, on: source.email, cases: {SECRET: c}, default: filter},
        {name: c, prompt: C, schema: {v: string!}}";
    let cases = [
        ("{unnest: g, of: source.phones}".to_owned(), "source.phones", "g.value"),
        (
            format!("{person}, {{unnest: g, of: source.people, dependencies: [person]}}"),
            "g.*",
            "person.card",
        ),
        (format!("{person}, {}", group("source.people")), "group.*", "person.card"),
        (format!("{route}, {}", group("r.case")), "group.*", "source.email"),
    ];
    for (entries, observed, dropped) in cases {
        let reader =
            reader("dependencies: [g]", &format!("observe: [{observed}], drop: [{dropped}]"));
        let (project, mock) = setup(&format!("actions: [{entries}, {reader}]"), people(), echo);
        project.run(&[]).exits(0);
        let requests = mock.take();
        let read = requests.last().unwrap();
        assert!(read.has("Read") && !read.has("SECRET"), "{entries}");
    }
}

#[test]
fn a_drop_hides_no_unrelated_field_or_key() {
    let rows = json!([{"email": "SECRET", "people": [{"name": "p", "value": "SECRET"}]}]);
    let (project, mock) =
        setup(&unnesting("observe: [person.*], drop: [person.value]"), rows, echo);
    project.run(&[]).exits(0);
    assert_eq!(context(&mock.take()[0]), json!({"person": {"name": "p"}}));

    let first = "{name: first, group_by: source.email, prompt: F, schema: {v: string!}}";
    let second = reader("group_by: first.v", "observe: [group.*], drop: [source.email]");
    project.workflow(&format!("actions: [{first}, {second}]")).run(&[]).exits(0);
    let expected = json!({"key": "F", "count": 1, "members": [{"group": {"count": 1}}]});
    assert_eq!(context(mock.take().last().unwrap())["group"], expected);
}
