//! Tests that the text extracted from an HTML page is the text that a browser would show.

use super::{ONE_CHUNK, chunks_of, project, run_expecting_error, text_of};

#[track_caller]
fn extracted_text(page: impl AsRef<[u8]>) -> String {
    text_of("a.html", page)
}

#[test]
fn hidden_text_is_left_out() {
    let page = r#"<p>a<span hidden>x</span><b style="color: red; DISPLAY : None !important">x</b>
        <p hidden>x<p>b<dialog>x</dialog><input type=hidden value=x>
        <p style="visibility:hidden">x <i style="visibility:visible">c</i>
        <p hidden=until-found>d <ruby>漢<rp>(<rt>x<rp>)</ruby>"#;
    assert_eq!(extracted_text(page), "a\n\nb\n\nc\n\nd 漢");
    assert_eq!(
        extracted_text("<body style='display:none'>until a script runs"),
        "until a script runs"
    );
}

#[test]
fn a_style_sheet_hides_only_what_it_surely_hides() {
    let page = "<i class='a key'>x</i><i id=top>x</i><b class=key>1</b>
        <i class='tab open'>2</i><i class=tab>x</i><i class=wide>3</i><i class=print>4</i>
        <i class=deep>5</i><i class=key style='display:inline'>6</i><i class=menu>7</i>
        <style>/* .a {} */ i.key, #top, .tab, .wide, .menu { display: none } .tab.open {display: block}
        @media (min-width: 9em) { .wide { display: block } } @media print { .print { display: none } }
        nav .deep { display: none } li:hover > .menu { display: block }</style>";
    assert_eq!(extracted_text(page), "1 2 34 567");
    let page = "<style>.hide {display: none !important} .note, .button {display: block} .gone {display: none}</style>
        <i class='note gone'>x</i><i class='hide button' style='display: flex'>x</i><i class=note>12</i><i class=note>34</i>";
    assert_eq!(extracted_text(page), "12 34");
}

#[test]
fn ordered_lists_keep_their_numbers() {
    let page = "<ol start=9><li>a<ol type=a><li>b<li value=27><p>c</ol><li hidden>x<li>d</ol>
        <ol reversed type=I><li>e<ul><li>f</ul><li>g<li>h</ol>
        <ol style='list-style-type: lower-roman' reversed start=4><li>i</ol>
        <ol style='list-style: none'><li>j</ol>";
    assert_eq!(
        extracted_text(page),
        "9. a\na. b\n\naa. c\n\n10. d\nIII. e\nf\nII. g\nI. h\niv. i\nj"
    );
}

#[test]
fn superscripts_and_subscripts_stay_distinct() {
    let page = "10<sup>6</sup> 10<sup>-<b>3</b> </sup>H<sub>2</sub>O 2<sup>n+1</sup> x<sub>i</sub>
        1<sup>st</sup> see<sup><a>[4]</a></sup> 5<span style='vertical-align: super'>2</span>
        50 <font face=Symbol>m</font>g <span style='font-family: \"Wingdings\", serif'>þ</span>";
    assert_eq!(extracted_text(page), "10⁶ 10⁻³ H₂O 2^(n+1) x_i 1st see[4] 5² 50 μg 🗹");
}

#[test]
fn formulas_are_written_on_one_line() {
    let page = "<math><semantics><mrow><mn>3</mn> <mfrac> <mn>1</mn> <mn>2</mn> </mfrac><mo>=</mo>
        <mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow><msqrt><msup><mi>b</mi><mn>2</mn></msup>
        </msqrt></mfrac></mrow><annotation>x</annotation></semantics></math>";
    assert_eq!(extracted_text(page), "3 1/2=(a+1)/(√b²)");
    assert_eq!(
        extracted_text("so<img class='math-inline' alt='x^2'><img alt=logo>holds"),
        "so x^2 holds"
    );
}

#[test]
fn cells_stay_under_their_headings() {
    let page = "<table><thead><tr><th rowspan=9><th colspan=2>b<th>d<tbody>
        <tr><td rowspan=2 colspan=2>a<td>c<br>c<td rowspan=0>d<td>e
        <tr><td style='display:none'>x<td>c<td>e<tr><td><td><td><td>e</table>";
    assert_eq!(extracted_text(page), "\tb\t\td\na\t\tc c\td\te\n\t\tc\t\te\n\t\t\t\te");
}

#[test]
fn misnested_tags_lose_no_text() {
    let page =
        "<b>a<p>b</b>c<span hidden>x</span></p>d<table>e<tr><td>f</td><i>g</i><td>h</table>i";
    assert_eq!(extracted_text(page), "a\n\nbc\n\nd\n\ne\nfg\th\n\ni");
}

#[test]
fn filled_inputs_show_their_values() {
    let page = "<input value=Rye> <input type=checkbox checked>sliced<input type=password value=x>";
    assert_eq!(extracted_text(page), "Rye ☒ sliced");
    assert_eq!(extracted_text("<select><option>oat<option selected>rye</select>"), "oat\n☒ rye");
}

#[test]
fn a_page_is_read_in_the_encoding_that_it_declares() {
    assert_eq!(extracted_text(b"<meta charset=latin1>\x80 caf\xe9"), "€ café");
    let declaration = b"<meta http-equiv=content-type content='text/html; charset=koi8-r'>";
    assert_eq!(
        extracted_text([b"<!-- <meta charset=gbk> -->", &declaration[..], b"\xc4\xc1"].concat()),
        "да"
    );
    assert_eq!(extracted_text("<meta charset=windows-1252>saved again: é"), "saved again: é");
    assert_eq!(extracted_text("<meta charset=utf-16>plain"), "plain");

    let wrong = b"<meta charset=utf-8>\ncaf\xe9";
    run_expecting_error(&project(ONE_CHUNK, "a.html", wrong))
        .says("a.html:2: this line is not text");
    let settings = format!("{ONE_CHUNK}, data_source: {{type: staging, encoding: latin1}}");
    assert_eq!(chunks_of(&project(&settings, "a.html", wrong)), ["café"]);
}
