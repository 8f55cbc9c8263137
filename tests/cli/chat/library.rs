//! Tests the project files that shape the assistant: souls (personas for the system prompt), skills
//! (instructions that it loads on demand) and memory (notes kept between chats).

use super::*;

#[test]
fn the_prompt_has_the_soul_and_the_start_of_each_memory() {
    let chat = ChatFixture::new();
    let long_memory: String = (1..=201).map(|number| format!("fact {number}.\n")).collect();
    chat.project
        .write(
            "assistant/souls/terse.md",
            "\u{feff}\r\n--- \r\nname: Terse\r\n---\r\nBe terse.\r\n",
        )
        .write("assistant/souls/bare.md", "Be bare.")
        .write("assistant/memory/MEMORY.md", long_memory)
        .write("assistant/memory/workflows/flow/MEMORY.md", "Stars go to five.");
    chat.configure(json!({"selectedSoulId": "terse"}));
    chat.project.agac(&["chat", "-p", "Hi."]).exits(0);
    chat.project.agac(&["chat", "-a", "flow", "--soul", "default", "-p", "Hi."]).exits(0);
    let [first, second] = &chat.model.take()[..] else { panic!() };
    assert!(first.text().starts_with("Be terse.\n") && !first.has("five"));
    assert!(
        first.has("fact 200.\n[For the rest, `read` assistant/memory/MEMORY.md from line 201.]")
    );
    assert!(second.has("Stars go to five.") && !second.has("terse"));
    for (soul, error) in
        [("bare", "has no front matter"), ("../x", "cannot be an id"), ("gone", "there is no")]
    {
        chat.project.agac(&["chat", "--soul", soul, "-p", "Hi."]).exits(1).says(error);
    }
}

#[test]
fn only_enabled_skills_are_loaded() {
    let chat = ChatFixture::new();
    for id in ["tone", "other"] {
        let text = format!(
            "---\nname: {id}\ndescription: How we write.\ntags: [style]\n---\nText of {id}."
        );
        chat.project.write(&format!("assistant/skills/{id}/SKILL.md"), text);
    }
    chat.configure(json!({"enabledSkills": ["tone"]}));
    let results = chat.run_unattended(
        &[],
        &[
            ("search_skills", json!({"tags": ["Style"], "query": "write"})),
            use_skill("tone", None),
            use_skill("other", None),
            use_skill("agac", None),
        ],
    );
    assert_eq!(
        results[0],
        r#"[{"id":"tone","name":"tone","description":"How we write.","tags":["style"]}]"#
    );
    assert_each_contains(&results[1..], &["Text of tone.", "no skill `other`", "no skill `agac`"]);
}

#[test]
fn the_built_in_skill_and_a_copy_of_it_lead_to_the_manual() {
    let chat = ChatFixture::new();
    chat.configure(json!({"enabledSkills": ["agac"]}));
    let calls = [use_skill("agac", None), use_skill("agac", Some("references/guards.md"))];
    let expected = ["(references/guards.md)", "# Guards"];
    assert_each_contains(&chat.run_unattended(&[], &calls), &expected);

    let copy = "---\nname: agac\ndescription: Our way.\n---\nAsk before a run.";
    chat.project.write("assistant/skills/agac/SKILL.md", copy);
    let results = chat.run_unattended(&[], &calls);
    assert!(results[0].contains("Ask before a run."), "{}", results[0]);
    assert_each_contains(&results, &expected);
}

fn use_skill(id: &str, page: Option<&str>) -> (&'static str, Value) {
    ("use_skill", json!({"id": id, "page": page}))
}
