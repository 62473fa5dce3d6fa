//! Rewrites the two things in XHTML that an HTML parser would misread.

use quick_xml::Reader;
use quick_xml::events::Event;
use toolcell_sdk::prelude::*;

pub fn to_html(xhtml: &str) -> Result<String> {
    // The reader's positions would leave out a byte order mark.
    let xhtml = xhtml.trim_start_matches('\u{feff}');
    let mut reader = Reader::from_str(xhtml);
    // Many pages with this label are not quite XML, and the HTML parser copes with these faults.
    let config = reader.config_mut();
    config.allow_dangling_amp = true;
    config.allow_unmatched_ends = true;
    config.check_end_names = false;

    let mut html = String::with_capacity(xhtml.len());
    loop {
        let start = reader.buffer_position() as usize;
        let event = reader.read_event().ok();
        let source = xhtml.get(start..reader.buffer_position() as usize);
        let Some((event, source)) = event.zip(source) else {
            bail!("the page is not well-formed XHTML; pass raw=true to read it as it is");
        };
        match event {
            Event::Eof => return Ok(html),
            // To an HTML parser a CDATA section is a comment.
            Event::CData(text) => html += &text.replace('&', "&amp;").replace('<', "&lt;"),
            // To an HTML parser `<script/>` stays open, and takes the rest of the page with it. But `</br>` would
            // be a second line break.
            Event::Empty(tag) if !tag.name().0.eq_ignore_ascii_case("br") => {
                html.extend(["<", &tag, " ></", tag.name().0, ">"]);
            }
            _ => html += source,
        }
    }
}
