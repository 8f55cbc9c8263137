//! The commands in the README and the manual.

use std::path::Path;

use crate::support::{Project, files};

/// For each `sh` block, the words of its lines that start with `agac` or `cd`.
fn blocks(page: &str) -> Vec<Vec<Vec<String>>> {
    let words = |line: &str| {
        let command =
            [" #", " |", " >", " 2>"].iter().fold(line, |it, end| it.split(end).next().unwrap());
        let word = regex::Regex::new(r#"'([^']*)'|"([^"]*)"|(\S+)"#).unwrap();
        word.captures_iter(command).map(|it| it.extract::<1>().1[0].to_owned()).collect()
    };
    let block = |rest: &str| {
        let lines = rest.split("```").next().unwrap().lines();
        lines
            .filter(|line| line.starts_with("agac ") || line.starts_with("cd "))
            .map(words)
            .collect()
    };
    page.split("```sh\n").skip(1).map(block).collect()
}

fn page(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

/// Runs the page's block that has `word`. The fake vendor stands in for the models.
fn follow(project: &Project, page: &str, word: &str) {
    let has_word = |block: &Vec<Vec<String>>| block.iter().flatten().any(|it| it == word);
    let mut here = project.root().to_owned();
    for words in blocks(page).into_iter().find(has_word).unwrap() {
        if words[0] == "cd" {
            here.push(&words[1]);
            let settings = std::fs::read_to_string(here.join("agent_actions.yml")).unwrap();
            let settings =
                settings.replace("model_vendor: embedded", "model_vendor: agac-provider");
            std::fs::write(here.join("agent_actions.yml"), settings).unwrap();
            continue;
        }
        let output = project.command(&[]).args(&words[1..]).current_dir(&here).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !said.contains("warning"), "{words:?}: {said}");
    }
}

#[test]
fn a_new_user_can_follow_the_first_steps() {
    for name in ["README.md", "docs/install.md"] {
        follow(&Project::empty(), &page(name), "inbox");
    }
}

#[test]
fn the_workflow_in_the_readme_works_with_its_commands() {
    let (project, readme) = (Project::empty(), page("README.md"));
    let workflow = readme.split("```yaml\n").find(|it| it.starts_with("name: tickets")).unwrap();
    let workflow = workflow.split("```").next().unwrap().replace("openai", "agac-provider");
    project
        .write("agent_actions.yml", "")
        .write("tickets/agent_config/tickets.yml", workflow)
        .write("tickets/agent_io/staging/in.csv", "text\nThe site is down\nA typo\n");
    follow(&project, &readme, "tickets");
}

#[test]
fn every_command_in_the_manual_is_one_that_agac_takes() {
    let docs = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("docs"));
    let commands: Vec<_> = docs.values().flat_map(|page| blocks(page)).flatten().collect();
    assert!(commands.len() > 20, "{}", commands.len());
    for words in commands.iter().filter(|words| words[0] == "agac") {
        // With no project, a command that is understood gets no further than looking for one.
        let project = Project::empty();
        let mut command = project.command(&[]);
        let output = command.env("AGAC_HOME", project.root()).args(&words[1..]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(0 | 1)), "{words:?}: {said}");
    }
}
