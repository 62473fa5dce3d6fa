//! A unified diff. The printer in `imara-diff` misnumbers a hunk that starts near the top.

use std::ops::Range;

use common::PAGE_BYTES;
use common::show;
use imara_diff::{Algorithm, Diff, Hunk, InternedInput};

use crate::lines;
use crate::text_file::with_only_lf;

const CONTEXT_LINES: u32 = 3;
/// Comparing more would not fit the default `memory` limit.
const MAX_LINES: u64 = 1_000_000;
/// How many lines of each side are compared at once. The time for that can grow with their square.
const WINDOW_LINES: u32 = 4096;

/// The diffs of several files, until they fill a page.
#[derive(Default)]
pub struct Diffs {
    text: String,
    /// How many more files have changed.
    not_shown: usize,
}

impl Diffs {
    pub fn add(&mut self, before: &str, after: &str, path: &str) {
        match PAGE_BYTES.saturating_sub(self.text.len()) {
            0 => self.not_shown += 1,
            room => self.text += &unified(&with_only_lf(before), &with_only_lf(after), path, room),
        }
    }

    pub fn finish(self) -> String {
        match show::counted(self.not_shown, "more file", "more files") {
            Some(files) => format!("{}[No diff is shown of {files}.]\n", self.text),
            None => self.text,
        }
    }
}

/// The diff of one file, cut after `room` bytes.
fn unified(before: &str, after: &str, path: &str, room: usize) -> String {
    if [before, after]
        .iter()
        .any(|text| lines::count_ends(text.as_bytes()) > MAX_LINES)
    {
        return format!("[No diff is shown of {path}, which has over {MAX_LINES} lines.]\n");
    }
    let [before, after] = [before, after].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let hunks = first_hunks(&before, &after);
    let print = |text: &mut String, mark: char, side: &[&str], range: Range<u32>| {
        for line in part(side, &range) {
            if text.len() > room {
                return;
            }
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
        let trail = CONTEXT_LINES.min(before.len() as u32 - last.before.end);
        let old = first.before.start - lead..last.before.end + trail;
        text += &format!(
            "@@ -{} +{} @@\n",
            span(&old),
            span(&(first.after.start - lead..last.after.end + trail))
        );
        let mut printed = old.start;
        for hunk in group {
            print(&mut text, ' ', &before, printed..hunk.before.start);
            print(&mut text, '-', &before, hunk.before.clone());
            print(&mut text, '+', &after, hunk.after.clone());
            printed = hunk.before.end;
        }
        print(&mut text, ' ', &before, printed..old.end);
        if text.len() > room {
            text.truncate(text.floor_char_boundary(room));
            return text + "\n[The diff is cut here.]\n";
        }
    }
    text
}

/// The changes from the top, until they fill a page. What is never shown is not compared.
fn first_hunks(before: &[&str], after: &[&str]) -> Vec<Hunk> {
    let start = common(before.iter(), after.iter());
    let [old, new] = [before, after].map(|side| side[start as usize..].iter().rev());
    let common_end = common(old, new);
    let mut rest = [before, after].map(|side| start..side.len() as u32 - common_end);
    let mut hunks = Vec::new();
    let mut changed_bytes = 0;
    while changed_bytes <= PAGE_BYTES {
        let same = common(part(before, &rest[0]).iter(), part(after, &rest[1]).iter());
        rest.iter_mut().for_each(|side| side.start += same);
        if rest.iter().all(Range::is_empty) {
            break;
        }
        let is_last = rest.iter().all(|side| side.len() as u32 <= WINDOW_LINES);
        let [old, new] = rest
            .clone()
            .map(|side| side.start..side.end.min(side.start + WINDOW_LINES));
        let mut input = InternedInput::default();
        input.update_before(part(before, &old).iter().copied());
        input.update_after(part(after, &new).iter().copied());
        // Near the end of a window, a line may seem changed only because its match lies beyond. The next
        // window looks at those again. A window begins at a change, so each gives at least one hunk.
        let is_sure =
            |hunk: &Hunk| is_last || hunk.before.start.max(hunk.after.start) < WINDOW_LINES / 2;
        // This algorithm goes by rare lines, so that braces and blank lines do not hide a long removal.
        for hunk in Diff::compute(Algorithm::Histogram, &input)
            .hunks()
            .take_while(is_sure)
        {
            let hunk = Hunk {
                before: old.start + hunk.before.start..old.start + hunk.before.end,
                after: new.start + hunk.after.start..new.start + hunk.after.end,
            };
            let changed = part(before, &hunk.before)
                .iter()
                .chain(part(after, &hunk.after));
            changed_bytes += changed.map(|line| 1 + line.len()).sum::<usize>();
            rest[0].start = hunk.before.end;
            rest[1].start = hunk.after.end;
            hunks.push(hunk);
        }
    }
    hunks
}

/// How many lines the two begin with alike.
fn common<T: PartialEq>(ours: impl Iterator<Item = T>, theirs: impl Iterator<Item = T>) -> u32 {
    ours.zip(theirs).take_while(|(a, b)| a == b).count() as u32
}

fn part<'a, 'b>(lines: &'a [&'b str], range: &Range<u32>) -> &'a [&'b str] {
    &lines[range.start as usize..range.end as usize]
}

fn span(lines: &Range<u32>) -> String {
    format!(
        "{},{}",
        lines.start + u32::from(!lines.is_empty()),
        lines.len()
    )
}
