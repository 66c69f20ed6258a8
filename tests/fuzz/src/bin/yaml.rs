//! A document that has no links gains lines that are links, and loses nothing.
#![no_main]

use vestibule::internals::{Format, Rewriter, is_priority_refusal};
use vestibule_fuzz::Input;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(input) = Input::of(data) else { return };
    is_priority_refusal(Format::Yaml, input.body);
    let rewrite = |body: &[u8]| input.rewrite_once(body, Rewriter::yaml);
    let Ok(output) = rewrite(input.body) else { return };
    // A second pass adds nothing. It may drop blank or indented lines after a link, as part of the old value.
    assert!(rewrite(&output).is_ok_and(|again| again.len() <= output.len()));

    let (input, output) = (String::from_utf8_lossy(input.body), String::from_utf8_lossy(&output));
    if !input.contains("selfLink") {
        assert_eq!(without_links(&output), without_links(&input));
    }
});

fn without_links(text: &str) -> String {
    let lines = text.split_inclusive(['\n', '\u{2028}', '\u{2029}']);
    let kept: String = lines.filter(|line| !line.trim_start_matches(' ').starts_with("selfLink: ")).collect();
    kept.replace("metadata: {}\n", "metadata:\n")
}
