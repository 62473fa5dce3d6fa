//! `builtin:documents`, on files that LibreOffice writes.

use std::fs;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};

use crate::shelf::*;
use crate::support::system_program;

fn project() -> Project {
    project_with("documents", "read = ['.']")
}

fn convert(project: &Project, file: &str, format: &str) {
    let mut office = project.program(system_program("soffice"));
    project
        .finish(office.args(["--headless", "--convert-to", format, file]))
        .success();
}

fn read(project: &Project, path: &str) -> Outcome {
    project.call("read_document", json!({"path": path}))
}

/// A grey PNG that claims this size, and has `rows` rows.
fn png(width: u32, height: u32, rows: u32) -> Vec<u8> {
    let mut pixels = ZlibEncoder::new(Vec::new(), Compression::fast());
    let row = [vec![0], vec![128; width as usize]].concat();
    (0..rows).for_each(|_| pixels.write_all(&row).unwrap());
    let header = [
        &b"IHDR"[..],
        &width.to_be_bytes(),
        &height.to_be_bytes(),
        &[8, 0, 0, 0, 0],
    ]
    .concat();
    let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
    for chunk in [
        header,
        [b"IDAT".to_vec(), pixels.finish().unwrap()].concat(),
        b"IEND".to_vec(),
    ] {
        let mut sum = Crc::new();
        sum.update(&chunk);
        file.extend(
            [
                &(chunk.len() as u32 - 4).to_be_bytes(),
                &chunk[..],
                &sum.sum().to_be_bytes(),
            ]
            .concat(),
        );
    }
    file
}

#[test]
fn a_word_file_and_a_pdf_give_their_text_and_tables() {
    let project = project();
    let picture = BASE64_STANDARD.encode(png(300, 300, 300));
    project.write(
        "report.fodt",
        include_str!("documents/report.fodt").replace("PICTURE", &picture),
    );
    convert(&project, "report.fodt", "docx");
    convert(&project, "report.fodt", "pdf");
    let table = "| Item | Remark | Price |\n| --- | --- | --- |\n| Tea \\| green |  | 4.50 |\n\
        | A name that is long enough to need a second line in its cell | A remark that is also too long for one line of its cell | 12.00 |\n\
        |  | Only a remark | 0.00 |\n";
    let unruled =
        "| Day | In | Out |\n| --- | --- | --- |\n| Monday | 1 | 2 |\n| Tuesday |  | 3 |\n";
    let word = text(read(&project, "report.docx"));
    assert_contains(
        &word,
        &[
            "# Café report\n",
            table,
            unruled,
            "10<sup>6</sup>",
            "1. First step\n",
            "2. Second step\n",
            "[the site](https://example.com/a)",
            "[^footnote",
            "A note below",
            "[Image]",
            "<del>euros</del>",
        ],
    );
    assert!(!word.contains("withdrawn"), "{word}");

    let pdf = text(read(&project, "report.pdf"));
    assert_contains(
        &pdf,
        &[
            "[Page 1 of 2]\nCafé report\n",
            table,
            unruled,
            "10<sup>6</sup>",
            "office staff find",
            "Second step",
            "[Page 2 of 2]\n[This page has no text, only an image",
        ],
    );
    let unpaged = project.call("read_document", json!({"path": "report.docx", "start": 2}));
    assert_contains(&unpaged.error("failed"), &["no fixed pages"]);
    let second = text(project.call("read_document", json!({"path": "report.pdf", "start": 2})));
    assert!(second.starts_with("[Page 2 of 2]"), "{second}");

    for name in ["report.docx", "report.pdf"] {
        let bytes = fs::read(project.path(name)).unwrap();
        project.write("cut", &bytes[..bytes.len() / 2]);
        assert_contains(&read(&project, "cut").error("failed"), &["damaged"]);
    }
}

#[test]
fn a_spreadsheet_gives_its_values_and_a_long_one_comes_in_pages() {
    let project = project();
    project.write("book.fods", include_str!("documents/book.fods"));
    convert(&project, "book.fods", "xlsx");
    assert_eq!(
        text(read(&project, "book.xlsx")),
        "[Sheets: 1. \"Sales\", 2. \"Far\"]\n\n## Sales\n\n| Row | A | B | C |\n| --- | --- | --- | --- |\n\
         | 1 | two<br>lines | 2026-03-08 | 14:30:00 |\n| 2 | 0.1 | 0.2 | 0.3 |\n| 3 |  | 123456789012 | #DIV/0! |\n\n\
         ## Far\n\n| Row | A | ALM |\n| --- | --- | --- |\n| 1 | near |  |\n| 900002 |  | far |\n\n"
    );

    project.write(
        "long.csv",
        String::from_iter((1..=12_000).map(|row| format!("{row},row {row}\n"))),
    );
    convert(&project, "long.csv", "xlsx");
    let (table, pages) = all_pages(&project, "read_document", json!({"path": "long.xlsx"}));
    let rows =
        String::from_iter((1..=12_000).map(|row| format!("| {row} | {row} | row {row} |\n")));
    assert!(pages > 5 && table.contains(&rows), "{pages} pages");
}

#[test]
fn an_archive_that_swells_is_refused() {
    let project = project();
    let script = r#"
import zipfile
relations = '<Relationships><Relationship Id="1" Type="a/officeDocument" Target="word/document.xml"/></Relationships>'
for name, text in [("fine", "<d><p><t>fine</t></p></d>"), ("part", " " * (30 << 20)), ("whole", " " * (300 << 20)),
                   ("entity", '<!DOCTYPE d [<!ENTITY a "b">]><d>&a;</d>'), ("deep", "<p>" * 300 + "</p>" * 300)]:
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("_rels/.rels", relations)
        archive.writestr("word/document.xml", text)
"#;
    project
        .finish(
            project
                .program(system_program("python3"))
                .args(["-c", script]),
        )
        .success();
    assert_eq!(text(read(&project, "fine")), "fine\n\n");
    for (name, problem) in [
        ("part", "would unpack"),
        ("whole", "would unpack"),
        ("entity", "damaged"),
        ("deep", "nested"),
    ] {
        assert_contains(&read(&project, name).error("failed"), &[problem]);
    }
}

#[test]
fn a_large_image_is_scaled_down_and_a_vast_one_is_refused() {
    let project = project();
    let image = |bytes: Vec<u8>| {
        project.write("image", bytes);
        read(&project, "image")
    };
    let parts = |outcome: Outcome| outcome.json["content"].as_array().unwrap().clone();
    assert_eq!(
        parts(image(png(30, 20, 20)))[0]["data"],
        BASE64_STANDARD.encode(png(30, 20, 20))
    );
    let scaled = parts(image(png(3136, 1000, 1000)));
    assert_contains(&scaled[0].to_string(), &["3136 by 1000", "1568 by 500"]);
    let bytes = BASE64_STANDARD
        .decode(scaled[1]["data"].as_str().unwrap())
        .unwrap();
    assert_eq!(bytes[16..24], png(1568, 500, 0)[16..24]);
    assert_contains(
        &image(png(40_000, 40_000, 1)).error("failed"),
        &["too large", "40000 by 40000"],
    );
    assert_contains(&image(png(30, 20, 3)).error("failed"), &["damaged"]);
    assert_contains(
        &image(b"only text".into()).error("failed"),
        &["read_file reads text"],
    );
    project.write("../outside/a.png", png(1, 1, 1));
    read(&project, "../outside/a.png").denied("not-granted");
}
