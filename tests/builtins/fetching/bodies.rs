//! From a response's bytes to its text or image: compression, type and encoding.

use std::io::Read;

use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use serde_json::json;

use super::{HTML, PLAIN, PNG, fetch_page, text};
use crate::support::assert_contains;

const PAGE: &[u8] = b"<p>high tide";
const PAGE_IN_BROTLI: &str = "8b05803c703e68696768207469646503";
const PAGE_IN_TWO_ZSTD_FRAMES: &str =
    "28b52ffd04584100003c703e6869676820615e0f6028b52ffd045821000074696465e7e5f532";

fn all(mut encoder: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    all(GzEncoder::new(bytes, Compression::fast()))
}

fn unhex(digits: &str) -> Vec<u8> {
    hex::decode(digits).unwrap()
}

fn coded(coding: &str) -> String {
    format!("{HTML}\ncontent-encoding: {coding}")
}

fn labelled(content_type: &str) -> String {
    format!("200 OK\ncontent-type: {content_type}")
}

#[test]
fn a_compressed_body_is_unpacked() {
    let zlib = all(ZlibEncoder::new(PAGE, Compression::fast()));
    for (coding, body) in [
        ("gzip", gzip(PAGE)),
        ("X-GZIP", [gzip(&PAGE[..5]), gzip(&PAGE[5..])].concat()),
        ("deflate", zlib.clone()),
        (
            "deflate",
            all(DeflateEncoder::new(PAGE, Compression::fast())),
        ),
        ("br", unhex(PAGE_IN_BROTLI)),
        ("zstd", unhex(PAGE_IN_TWO_ZSTD_FRAMES)),
        (
            "zstd",
            unhex(&format!("502a4d180100000000{PAGE_IN_TWO_ZSTD_FRAMES}")),
        ),
        ("br, gzip", gzip(&unhex(PAGE_IN_BROTLI))),
        ("deflate\ncontent-encoding: gzip", gzip(&zlib)),
        ("identity", PAGE.into()),
        ("UTF-8", PAGE.into()),
    ] {
        assert_eq!(
            text(fetch_page(&coded(coding), body, json!({}))),
            "high tide",
            "{coding}"
        );
    }
    let refusal = coded("gzip").replace("200 OK", "404 Not Found");
    assert_contains(
        &fetch_page(&refusal, gzip(PAGE), json!({})).error("failed"),
        &["status 404: high tide"],
    );
}

#[test]
fn damaged_compression_is_an_error() {
    let cut = |bytes: Vec<u8>| bytes[..bytes.len() - 6].to_vec();
    for (coding, body) in [
        ("gzip", cut(gzip(PAGE))),
        ("gzip", PAGE.into()),
        (
            "deflate",
            cut(all(ZlibEncoder::new(PAGE, Compression::fast()))),
        ),
        ("br", cut(unhex(PAGE_IN_BROTLI))),
        ("zstd", cut(unhex(PAGE_IN_TWO_ZSTD_FRAMES))),
        (
            "zstd",
            unhex(&PAGE_IN_TWO_ZSTD_FRAMES.replace("74696465", "74696d65")),
        ),
        // These two ask for a window of a gigabyte.
        ("br", unhex("111e1600023c703e68696768207469646503")),
        ("zstd", unhex("28b52ffd00a009000078")),
    ] {
        assert_contains(
            &fetch_page(&coded(coding), body, json!({})).error("failed"),
            &[coding, "cannot be unpacked"],
        );
    }
    let four_times = gzip(&gzip(&gzip(&gzip(PAGE))));
    assert_contains(
        &fetch_page(&coded("gzip,gzip,gzip,gzip"), four_times, json!({})).error("failed"),
        &["more than 3 times"],
    );
}

#[test]
fn the_size_limit_holds_for_the_unpacked_body() {
    let megabyte = gzip(&vec![b'x'; 1_000_000]);
    let head = |coding| format!("{PLAIN}\ncontent-encoding: {coding}");
    assert_contains(
        &text(fetch_page(&head("gzip"), megabyte.repeat(10), json!({}))),
        &["of 10000000 characters"],
    );
    // Each of these is larger than the call's memory.
    let brotli = "cfffff7f0024f0e2b14072effff9ffff0f8004401c1680eefd3fffffff01900088c302d0bdffe7ffff3f001200715800baf7\
        fffcffff074002200e0b40f7fe9fffffff004800c46101e8defff3ffff1f000980382c00ddfb7ffeffff032001108705a07bffcfffff7f\
        002400e2b00074effff9ffff0f8004401c1680eefd3fffffff01900088c302d0bdffe7ffff3f001200715800baf7fffcffff074002200e\
        0b40f7fe9fffffff004800c46101e8defff3ffff1f000980382c00ddfb7ffeffff032001108705a07bffcfffff7f002400e2b00074efff\
        f35f341c8004401c1680ae6638";
    for (coding, bomb) in [
        ("gzip", megabyte.repeat(300)),
        ("gzip, gzip", gzip(&megabyte.repeat(300))),
        ("br", unhex(brotli)),
        (
            "zstd",
            unhex(&format!("28b52ffd0058{}03001078", "02001078".repeat(8000))),
        ),
    ] {
        assert_contains(
            &fetch_page(&head(coding), bomb, json!({})).error("failed"),
            &["larger than 10000000 bytes once it is unpacked"],
        );
    }
}

#[test]
fn the_bytes_decide_what_is_an_image() {
    for (label, body, expected) in [
        ("image/webp", &b"GIF89a\x01\0\x01\0"[..], "image/gif"),
        ("image/png", b"\xff\xd8\xff\xe0", "image/jpeg"),
        (
            "application/octet-stream",
            b"RIFF\x04\0\0\0WEBP",
            "image/webp",
        ),
        ("text/html", PNG, "image/png"),
    ] {
        let result = fetch_page(&labelled(label), body, json!({}));
        assert_eq!(result.json["content"][0]["mimeType"], expected);
    }
    for (label, body, expected) in [
        ("image/jpeg", r#"{"error": "gone"}"#, r#"{"error": "gone"}"#),
        ("image/png", "<!DOCTYPE html><h1>Sign in</h1>", "# Sign in"),
        ("application/pdf", "<html><h1>Sign in</h1>", "# Sign in"),
        ("image/gif", "GIF89a is a format", "GIF89a is a format"),
    ] {
        assert_eq!(
            text(fetch_page(&labelled(label), body, json!({}))),
            expected
        );
    }
}

#[test]
fn binary_data_is_never_shown_as_letters() {
    for (label, body) in [
        ("application/x-download", &b"%PDF-1.4\n1 0 obj"[..]),
        ("text/html", b"\n%PDF-1.4\n%\xe2\xe3\xcf\xd3"),
        ("application/x-download", b"DF-1.4\n%\xe2\xe3\xcf\xd3"),
        (
            "application/x-download;charset=ISO-8859-1",
            b"PK\x03\x04\x14\xe2",
        ),
        ("text/plain", b"\x02\x9c\x11\xfe"),
        ("image/png", b"BM\x36\0\0\0"),
    ] {
        assert_contains(
            &fetch_page(&labelled(label), body, json!({})).error("failed"),
            &["binary data", label],
        );
    }
    for (label, body) in [
        ("application/x-download", "naïve,\x1b[1mbold"),
        ("text/plain", "8=FIX.4.2\x019=65"),
    ] {
        assert_eq!(text(fetch_page(&labelled(label), body, json!({}))), body);
    }
}

#[test]
fn only_a_real_declaration_names_the_encoding() {
    let late = [
        "<link rel=a href=b>".repeat(500).as_bytes(),
        b"<meta charset=Shift_JIS>\x93\x8c\x8b\x9e",
    ]
    .concat();
    for (body, expected) in [
        (&late[..], "東京"),
        (
            b"<meta http-equiv=Content-Type content='text/html; charset=windows-1251'>\xe4\xe0",
            "да",
        ),
        (
            "<meta name=description content='Why charset=gbk breaks'><meta charset=utf-8>Zürich"
                .as_bytes(),
            "Zürich",
        ),
        (
            "<!-- <meta charset=gbk> --><script>'<meta charset=gbk>'</script>Zürich".as_bytes(),
            "Zürich",
        ),
        ("\u{feff}<meta charset=gbk>Zürich".as_bytes(), "Zürich"),
    ] {
        assert_eq!(text(fetch_page(HTML, body, json!({}))), expected);
    }
}

#[test]
fn text_that_is_not_in_its_encoding_says_so() {
    let utf8 = labelled("text/plain; charset=utf-8");
    for (head, body, fault, shown) in [
        (
            HTML,
            &b"<p>\xcf\xf0 1"[..],
            "is not UTF-8",
            "\u{fffd}\u{fffd} 1",
        ),
        (PLAIN, b"caf\xe9", "is not UTF-8", "caf\u{fffd}"),
        (
            &utf8,
            b"caf\xe9",
            "is not valid UTF-8, which it declares",
            "caf\u{fffd}",
        ),
    ] {
        let result = text(fetch_page(head, body, json!({})));
        let (note, rest) = result.split_once('\n').unwrap();
        assert_contains(note, &[fault]);
        assert_eq!(rest, shown);
    }
}

#[test]
fn xhtml_keeps_what_follows_an_empty_element() {
    let head = labelled("application/xhtml+xml");
    for page in [
        r#"<head><script src="a.js" onload="if (a > b) go()"/></head><body><p>rest</p></body>"#,
        "<script data-a='/>' data-b='<i>'/><p>rest</p>",
        "<!-- <![CDATA[ --><title/><textarea title='a>b'/><p>rest</p><!-- ]]> -->",
        "<?xml version='1.0'?><!DOCTYPE html><style/><p title='a & b'>rest</b>",
    ] {
        assert_eq!(text(fetch_page(&head, page, json!({}))), "rest");
        assert_eq!(text(fetch_page(&head, page, json!({"raw": true}))), page);
    }
    assert_contains(
        &fetch_page(&head, "<p>a</p><script src='a/><p>b</p>", json!({})).error("failed"),
        &["not well-formed", "raw=true"],
    );
}
