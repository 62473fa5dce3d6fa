//! A unified diff. The printer in `imara-diff` misnumbers a hunk that starts near the top.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput, Token};

use crate::lines;
use crate::page::PAGE_BYTES;

const CONTEXT_LINES: u32 = 3;
/// Comparing more would not fit the default `memory` limit.
const MAX_LINES: u64 = 1_000_000;

pub fn unified(before: &str, after: &str, path: &str) -> String {
    if [before, after]
        .iter()
        .any(|text| lines::count_ends(text.as_bytes()) > MAX_LINES)
    {
        return format!("[No diff is shown of {path}, which has over {MAX_LINES} lines.]\n");
    }
    let input = InternedInput::new(before, after);
    let hunks: Vec<_> = Diff::compute(Algorithm::Myers, &input).hunks().collect();
    let print = |text: &mut String, mark: char, side: &[Token], range: Range<u32>| {
        for token in &side[range.start as usize..range.end as usize] {
            let line = input.interner[*token];
            text.push(mark);
            text.push_str(line);
            if !line.ends_with('\n') {
                text.push_str("\n\\ No newline at end of file\n");
            }
        }
    };
    let mut text = format!("--- {path}\n+++ {path}\n");
    for group in hunks.chunk_by(|one, next| next.before.start - one.before.end <= 2 * CONTEXT_LINES)
    {
        let first = &group[0];
        let last = &group[group.len() - 1];
        let lead = CONTEXT_LINES.min(first.before.start);
        let trail = CONTEXT_LINES.min(input.before.len() as u32 - last.before.end);
        let old = first.before.start - lead..last.before.end + trail;
        text += &format!(
            "@@ -{} +{} @@\n",
            span(&old),
            span(&(first.after.start - lead..last.after.end + trail))
        );
        let mut printed = old.start;
        for hunk in group {
            print(&mut text, ' ', &input.before, printed..hunk.before.start);
            print(&mut text, '-', &input.before, hunk.before.clone());
            print(&mut text, '+', &input.after, hunk.after.clone());
            printed = hunk.before.end;
        }
        print(&mut text, ' ', &input.before, printed..old.end);
        if text.len() > PAGE_BYTES {
            text.truncate(text.floor_char_boundary(PAGE_BYTES));
            return text + "\n[The diff is cut here.]\n";
        }
    }
    text
}

fn span(lines: &Range<u32>) -> String {
    format!(
        "{},{}",
        lines.start + u32::from(!lines.is_empty()),
        lines.len()
    )
}
