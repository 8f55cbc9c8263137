//! Tests the fields that a prompt reads: seed files that each record chooses, and fields that no
//! input row has.

use crate::running::{numbered, take_prompts};
use crate::tools::{ASK, setup};

#[test]
fn each_record_chooses_its_seed_file() {
    let ask = "{name: a, prompt: 'A {{ seed.tariff }}', schema: {v: string!}, context_scope:
        {seed: {tariff: {select_by: source.id, files: {r1: one.txt, r2: two.txt}}}, observe: [source.id]}}";
    let (project, mock) = setup(&[ask], 3, "");
    project.write("seed_data/one.txt", "low").write("seed_data/two.txt", "high");
    project.run(&[]).exits(1).says("chooses no file").says("\"r3\"");
    project.rows(numbered(2)).run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["A high", "A low"]);
    project.write("seed_data/two.txt", "higher").run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["A higher"]);
}

#[test]
fn a_field_that_no_row_has_is_refused_before_any_call() {
    let late = "{name: b, dependencies: [a], prompt: 'B {{ source.idd }}', schema: {v: string!}}";
    let (project, mock) = setup(&[ASK, late], 2, "");
    project.run(&[]).exits(1).says("`source.idd`, which no input row has").says("`id`");
    assert!(mock.take().is_empty());
}
