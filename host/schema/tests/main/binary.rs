//! Telling a component from other files.

use toolcell_schema::wit::{check_header, custom_section, inspect};

use crate::assert_contains;

#[test]
fn other_files_are_named_with_their_fix() {
    let module = wat::parse_str("(module)").unwrap();
    for (bytes, message) in [
        (&b""[..], "empty"),
        (
            &module,
            "core WebAssembly module, not a component; build it with `--target wasm32-wasip2`",
        ),
        (b"\n (component)", "wasm-tools parse"),
        (b"\x7fELF\x02\x01", "native code"),
        (
            b"version https://git-lfs.github.com/spec/v1\n",
            "git lfs pull",
        ),
        (b"\0asm\x0d", "truncated"),
        (b"\0asm\x63\0\x01\0", "unknown version"),
        (b"<!doctype html>", "not a WebAssembly component"),
    ] {
        assert_contains(check_header(bytes).unwrap_err(), message);
    }
    assert_eq!(
        check_header(&wat::parse_str("(component)").unwrap()),
        Ok(())
    );
}

#[test]
fn a_cut_inside_a_section_is_truncation() {
    let whole = wat::parse_str(r#"(component (core module (func (export "f"))))"#).unwrap();
    assert!(inspect(&whole).is_ok());
    for length in (1..whole.len()).filter(|length| *length != 8) {
        assert_contains(inspect(&whole[..length]).unwrap_err(), "truncated");
    }
}

#[test]
fn damage_inside_a_section_is_located() {
    let damaged = b"\0asm\x0d\0\x01\0\x07\x02\x01\x00";
    assert_contains(inspect(damaged).unwrap_err(), "damaged at byte 11");
}

#[test]
fn the_last_top_level_custom_section_wins() {
    let text = r#"(component (@custom "a" "1") (@custom "a" "2") (core module (@custom "a" "3") (@custom "b" "4")))"#;
    let bytes = wat::parse_str(text).unwrap();
    assert_eq!(custom_section(&bytes, "a"), Some(&b"2"[..]));
    assert_eq!(custom_section(&bytes, "b"), None);
    assert_eq!(custom_section(b"\0as", "a"), None);
}
