//! Souls, skills and memory.

use super::*;

#[test]
fn the_prompt_has_the_soul_and_the_start_of_each_memory() {
    let desk = Desk::new();
    let long: String = (1..=201).map(|number| format!("fact {number}.\n")).collect();
    desk.project
        .write(
            "assistant/souls/terse.md",
            "\u{feff}\r\n--- \r\nname: Terse\r\n---\r\nBe terse.\r\n",
        )
        .write("assistant/souls/bare.md", "Be bare.")
        .write("assistant/memory/MEMORY.md", long)
        .write("assistant/memory/workflows/flow/MEMORY.md", "Stars go to five.");
    desk.configure(json!({"selectedSoulId": "terse"}));
    desk.project.agac(&["chat", "-p", "Hi."]).exits(0);
    desk.project.agac(&["chat", "-a", "flow", "--soul", "default", "-p", "Hi."]).exits(0);
    let [first, second] = &desk.model.take()[..] else { panic!() };
    assert!(first.text().starts_with("Be terse.\n") && !first.has("five"));
    assert!(
        first.has("fact 200.\n[For the rest, `read` assistant/memory/MEMORY.md from line 201.]")
    );
    assert!(second.has("Stars go to five.") && !second.has("terse"));
    for (soul, error) in
        [("bare", "has no front matter"), ("../x", "cannot be an id"), ("gone", "there is no")]
    {
        desk.project.agac(&["chat", "--soul", soul, "-p", "Hi."]).exits(1).says(error);
    }
}

#[test]
fn only_enabled_skills_and_the_manual_are_loaded() {
    let desk = Desk::new();
    for id in ["tone", "other"] {
        let text = format!(
            "---\nname: {id}\ndescription: How we write.\ntags: [style]\n---\nText of {id}."
        );
        desk.project.write(&format!("assistant/skills/{id}/SKILL.md"), text);
    }
    desk.configure(json!({"enabledSkills": ["tone"]}));
    let open = |id: &str, page: Option<&str>| ("use_skill", json!({"id": id, "page": page}));
    let results = desk.unattended(
        &[],
        &[
            ("search_skills", json!({"tags": ["Style"], "query": "write"})),
            open("tone", None),
            open("other", None),
            open("agac", None),
            open("agac", Some("references/guards.md")),
        ],
    );
    assert_eq!(
        results[0],
        r#"[{"id":"tone","name":"tone","description":"How we write.","tags":["style"]}]"#
    );
    each_has(
        &results[1..],
        &["Text of tone.", "no skill `other`", "(references/guards.md)", "# Guards"],
    );
}
