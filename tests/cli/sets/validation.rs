//! Tests what `agac validate` and `agac inspect` say of the operators on sets.

use insta::assert_snapshot;

use super::modes::ALL_OPERATORS;
use crate::support::Project;

#[test]
fn mistakes_in_operators_are_all_reported() {
    let project = Project::new(
        "
actions:
  - {name: a, prompt: 'A {{ source.text }}', schema: {v: string!}}
  - {unnest: no_list, of: a.v}
  - {dedupe: typo, on: [a.w, a.*]}
  - {name: no_groups, prompt: '{{ source.text }}', fold: {max_tokens: 9}}
  - {name: member, group_by: [a.v], prompt: '{{ source.text }} {{ group.size }}'}
  - name: sum
    group_by: [source.card]
    fold: {max_tokens: 9}
    guard: group.count > 1 and a.v == 'x'
    prompt: '{{ group.members }}'
    context_scope: {observe: [a.v], drop: [source.card]}
  - {name: below, dependencies: [sum], prompt: '{{ source.text }} {{ a.v }}'}
",
    );
    assert_snapshot!(project.agac(&["validate"]).exits(1).stderr);
}

#[test]
fn groups_do_not_join_other_records() {
    let project = Project::new(
        "
actions:
  - {name: a, prompt: 'A {{ source.text }}'}
  - {name: sum, group_by: all, prompt: '{{ group.count }}'}
  - {name: both, dependencies: [a, sum], prompt: '{{ group.count }}'}
",
    );
    project.agac(&["validate"]).exits(1).says("`both` joins `a` and `sum`");
}

#[test]
fn the_graph_shows_each_operator() {
    let project = Project::new(ALL_OPERATORS);
    project.rows(super::modes::tagged_rows()).agac(&["validate", "--strict"]).exits(0);
    assert_snapshot!(project.agac(&["inspect", "-a", "flow"]).exits(0).stdout);
}
