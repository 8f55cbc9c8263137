//! Tests `attachments`, which sends the images and PDFs that a record names to the model.

use serde_json::json;

use super::{project, serving};

const PNG: &[u8] = b"\x89PNG--";

#[test]
fn a_record_is_redone_when_its_file_changes_or_appears() {
    let mock = serving([]);
    let project = project(0, "attachments: [source.photo]").served_by(&mock);
    project
        .rows(json!([{"text": "a", "photo": "img/a.png"}, {"text": "b", "photo": " img\\b.png"}]));
    project.write("img/a.png", PNG).run(&[]).exits(3).says("names no file inside the project");
    assert_eq!(mock.take().len(), 1);
    project.write("img/b.png", PNG).run(&[]).exits(0);
    assert_eq!(mock.take().len(), 1);
    project.run(&[]).exits(0);
    assert!(mock.take().is_empty());

    project.write("img/a.png", b"\xff\xd8\xff").run(&[]).exits(0);
    let [request] = mock.take().try_into().unwrap();
    let image = &request.body["messages"][0]["content"][0]["image_url"]["url"];
    assert_eq!(image, "data:image/jpeg;base64,/9j/");
}

#[test]
fn a_field_may_hold_several_paths_or_be_optional() {
    let mock = serving([]);
    let project = project(0, "attachments: ['source.photos?']").served_by(&mock);
    project.rows(json!([{"text": "a", "photos": ["a.png", "a.png"]}, {"text": "b", "photos": ""}, {"text": "c"}]));
    project.write("a.png", PNG).run(&["--concurrency-limit", "1"]).exits(0);
    let parts = mock
        .take()
        .into_iter()
        .map(|request| request.body["messages"][0]["content"].as_array().map(Vec::len));
    assert_eq!(parts.collect::<Vec<_>>(), [Some(3), None, None]);
}

#[test]
fn nothing_but_an_image_or_a_pdf_inside_the_project_is_sent() {
    let mock = serving([]);
    let outside = tempfile::tempdir().unwrap();
    let private = outside.path().join("private.png");
    std::fs::write(&private, PNG).unwrap();
    let project = project(0, "attachments: [source.photo]").served_by(&mock);
    #[cfg(unix)]
    std::os::unix::fs::symlink(&private, project.root().join("link.png")).unwrap();
    let relative_escape =
        format!("../{}/private.png", outside.path().file_name().unwrap().display());
    let photos = json!([
        "good.png",
        private,
        relative_escape,
        "link.png",
        "agent_workflow",
        "notes.png",
        "big.png",
        7,
        null
    ]);
    project.rows(
        photos
            .as_array()
            .unwrap()
            .iter()
            .map(|photo| json!({"text": "a", "photo": photo}))
            .collect(),
    );
    project.write("good.png", PNG).write("notes.png", "text").write("big.png", PNG.repeat(4 << 20));
    project.run(&[]).exits(3);
    assert_eq!(mock.take().len(), 1);
    let output = project.agac(&["dispositions", "-w", "flow", "--quarantined", "--json"]);
    output
        .says("no file inside")
        .says("not a PNG")
        .says("larger than 20 MiB")
        .says("not a path")
        .says("is missing");
}
