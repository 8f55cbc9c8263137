//! Tests that prompts compile, render and fail as they should, and that their reads are found.

use serde_json::{Map, Value};

use super::{PromptTemplate, new_environment};

fn parse_object(text: &str) -> Map<String, Value> {
    serde_json::from_str(text).unwrap()
}

/// Renders a prompt for one fixed record, whose fields are under `s`.
fn render(source: &str) -> Result<String, String> {
    let vars = parse_object(
        r#"{"skipped": null, "s": {"text": "one two three four five six", "cell": "2", "nil": null, "f": 2.0,
        "id": 12345678901234567890123, "list": [1, "a"], "o": {"z": "é<", "k": null}, "items": 3, "tag": "{{ s.id }}"}}"#,
    );
    PromptTemplate::compile(source).unwrap().render(&vars).map_err(|error| error.to_string())
}

#[test]
fn expressions_print_as_in_jinja2() {
    for (expression, printed) in [
        ("s.f, true, s.id + 1", "(2.0, True, 12345678901234567890124)"),
        ("1 / 10000000", "1e-07"),
        ("s.nil", ""),
        ("s.list", "[1, 'a']"),
        ("s.o", "{'z': 'é<', 'k': None}"),
        ("s.items", "3"),
        ("s.tag", "{{ s.id }}"),
        ("s.o | tojson", r#"{"k": null, "z": "\u00e9\u003c"}"#),
        ("[s.id] | tojson(indent=2)", "[\n  12345678901234567890123\n]"),
        ("s.text | truncate(12)", "one two..."),
        ("s.text | truncate(6, true, end='')", "one tw"),
        ("cycler('a', 'b').next()", "a"),
        ("s.text | wordcount", "6"),
        ("s.text | wordwrap(14)", "one two three\nfour five six"),
        ("'<b>caf&eacute;</b>' | striptags | center(7)", "  café "),
        ("'a/b c' | urlencode ~ '</\"' | e", "a/b%20c&lt;/&#34;"),
        ("'' | default('x', boolean=true) ~ s.gone | d ~ s.gone | d(none)", "xNone"),
        ("'x' | int(0), 'x' | float(0.0), s.cell | int, 2.5 | round", "(0, 0.0, 2, 2.0)"),
        ("'%.2f' % s.f ~ '!', '%s-%d' % ('a', 1), 7 % 4", "('2.00!', 'a-1', 3)"),
        (
            "'{:.0%}'.format(0.25), s.cell.zfill(3), s.text.rsplit(' ', 1)[1]",
            "('25%', '002', 'six')",
        ),
        ("not s.f + 1 > 4 and (s.list | length) >= 2 if 1 < 2 < 3 else 0", "True"),
        (
            "[s.f > 1, {'a': s.list[0] <= 0}, '%d' % 1 < '2', not(1) > 2]",
            "[True, {'a': False}, True, True]",
        ),
    ] {
        assert_eq!(
            render(&format!("{{{{ ({expression}) }}}}")).as_deref(),
            Ok(printed),
            "{expression}"
        );
    }
}

#[test]
fn block_tags_leave_no_blank_lines() {
    let source = "a\r\n  {% for x in s.list if loop is undefined or 2 > 1 %}\r\n- {{ x }}\n  {% endfor %}\nb\n";
    assert_eq!(render(source).unwrap(), "a\n- 1\n- a\nb\n");
}

#[test]
fn a_list_made_in_the_template_can_be_appended_to() {
    let source =
        "{% set all = [] %}{% for x in s.list %}{% set _ = all.append(x) %}{% endfor %}{{ all }}";
    assert_eq!(render(source).unwrap(), "[1, 'a']");
}

#[test]
fn tags_between_backticks_on_one_line_are_not_rendered() {
    assert_eq!(
        render("`{{ a }}` {{ s.f }} ``{% if %}`` `{{{#`").unwrap(),
        "`{{ a }}` 2.0 ``{% if %}`` `{{{#`"
    );
    assert_eq!(render("```\n{{ s.f }}\n``` ` {{ s.f }}").unwrap(), "```\n2.0\n``` ` 2.0");
    assert_eq!(
        render("{{ '`' }}{{ s.f }}{{ '`' }}{% raw %}`{{ a }}`{% endraw %}").unwrap(),
        "`2.0``{{ a }}`"
    );
}

#[test]
fn a_failure_names_the_field_and_the_line_and_no_data() {
    for (source, failure) in [
        ("\n{{ s.nil.width }}", "line 2 of the prompt reads `s.nil.width`, but `s.nil` is null"),
        ("{{ skipped['a'].b }}", "line 1 of the prompt reads `skipped.a.b`, but `skipped` is null"),
        (
            "{{ s.nil | truncate }}",
            "line 1 of the prompt reads `s.nil`, which is null, and fails at `truncate`: value is not a string",
        ),
        ("{{ s.gone | tojson }}", "line 1 of the prompt reads `s.gone`, which is missing"),
        ("{% if s.gone > 1 %}{% endif %}", "line 1 of the prompt reads `s.gone`, which is missing"),
        (
            "{% for x in s.list %}{{ x.y }}{% endfor %}",
            "line 1 of the prompt reads `x.y`, which is missing",
        ),
        (
            "{{ '%d' | format(s.text) }}",
            "line 1 of the prompt fails at `format(s.text)`: invalid format spec at offset 1",
        ),
        (
            "{% if s.text > 3 %}many{% endif %}",
            "line 1 of the prompt fails: > cannot compare string with number; the filters int and float convert",
        ),
        (
            "{% set n = namespace(s=[1]) %}{% for i in range(60) %}{% set n.s=n.s+n.s %}{% endfor %}",
            "line 1 of the prompt takes too much work or writes too much text; the limit is 2 million steps",
        ),
        (
            "{% set n = namespace(s=[1]) %}{% for i in range(60) %}{% set n.s = [n.s, n.s] %}{% endfor %}{{ n.s }}",
            "line 1 of the prompt takes too much work or writes too much text; the limit is 2 million steps",
        ),
        (
            "{% set big = 'x' * 1000000 %}{% for i in range(1000) %}{{ big }}{% endfor %}",
            "line 1 of the prompt takes too much work or writes too much text; the limit is 2 million steps",
        ),
    ] {
        assert_eq!(render(source).unwrap_err(), failure);
    }
}

#[test]
fn an_assigned_sum_keeps_its_value() {
    let source = "{% set a=1+2>2 %}{%- set b = [1] + s.list, 2 -%} {{ a }} {{ b }}";
    assert_eq!(render(source).unwrap(), "True ([1, 1, 'a'], 2)");
}

#[test]
fn reads_leave_out_locals_and_methods() {
    let source = "é `{{ no }}` {% set n = a.b %}{% for k, v in c['d'].e.items() %}{{ k }}{{ v.x }}{{ loop.index }}{% endfor %}\
        {% macro m(p) %}{{ p }}{{ range(n) }}{% endmacro %}{{ m(f[0].g) }}{{ h.i | default(k) }}{{ h.get('j') }}\
        {% if p %}{{ p.q }}{% endif %}{{ r.s if r.s is defined }}";
    let reads = PromptTemplate::compile(source).unwrap().reads();
    let actual: Vec<_> = reads
        .iter()
        .map(|read| (read.path.join("."), &source[read.span.clone()], read.is_guarded))
        .collect();
    let expected = [
        ("a.b", "a.b", false),
        ("c.d.e", "c['d'].e", false),
        ("f", "f", false),
        ("h.i", "h.i", true),
        ("k", "k", false),
        ("h.j", "h.get('j')", true),
        ("p", "p", false),
        ("p.q", "p.q", true),
        ("r.s", "r.s", true),
        ("r.s", "r.s", true),
    ];
    assert_eq!(actual, expected.map(|(path, text, guarded)| (path.to_owned(), text, guarded)));
}

#[test]
fn what_would_fail_for_every_record_does_not_compile() {
    for (source, message) in [
        ("{{ a | uper }}", "unknown filter `uper`"),
        ("{{ a is evn }}", "unknown test `evn`"),
        ("{% include 'x' %}", "cannot load"),
        ("é {% if a %}é", "end of input"),
    ] {
        let error = PromptTemplate::compile(source).unwrap_err();
        assert!(
            error.message.contains(message) && source.get(error.span.clone()).is_some(),
            "{error:?}"
        );
    }
}

#[test]
fn variables_hide_globals() {
    let prompt = PromptTemplate::compile("{{ a }}{{ b }}")
        .unwrap()
        .with_globals(parse_object(r#"{"a": 1, "b": 2}"#));
    assert_eq!(prompt.render(&parse_object(r#"{"b": 3}"#)).unwrap(), "13");
}

#[test]
fn the_shared_environment_keeps_jinjas_defaults() {
    let rendered = new_environment().render_named_str(
        "a.yml",
        "{% if true %}\n{{ none }} {{ '<' }}{% endif %}\n",
        (),
    );
    assert_eq!(rendered.unwrap(), "\nNone <");
}
