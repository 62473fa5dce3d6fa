//! A commit's journal, or a log of them. The input is the stored file. It is only read: no path in it is ever used.
#![no_main]

use serde_json::Value;
use toolcell_broker::files::{check_journal, check_log};
use toolcell_policy::HOLDING_PREFIX;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // A line that was cut short at the end of a log changes nothing.
    if let Ok(unsettled) = check_log(data) {
        assert_eq!(check_log(&[data, b"{\"commit\":"].concat()), Ok(unsettled));
    }
    if let Err(cause) = check_journal(data) {
        return assert!(!cause.is_empty());
    }
    // A journal that was cut short is never taken for a smaller commit.
    let whole = data.trim_ascii_end();
    for length in [whole.len() / 2, whole.len() - 1] {
        assert!(check_journal(&whole[..length]).is_err());
    }
    let Ok(mut journal @ Value::Object(_)) = serde_json::from_slice(data) else {
        return;
    };
    assert_eq!(check_journal(format!("{journal:#}").as_bytes()), Ok(()));

    // A recovery deletes these, so none may be a file of the user's.
    for list in ["prepared", "discarded"] {
        assert!(journal[list].as_array().unwrap().iter().all(is_held));
    }
    // It renames only between a holding name and a real path.
    let moves = journal["moves"].as_array().unwrap();
    for step in moves.iter().filter(|step| step.is_object()) {
        let ends = [&step["from"], &step["to"]];
        assert!(ends.into_iter().all(is_real) && ends.into_iter().any(is_held));
    }

    journal["version"] = 1000.into();
    let refusal = check_journal(journal.to_string().as_bytes()).unwrap_err();
    assert!(refusal.contains("upgrade toolcell"), "{refusal}");
});

fn is_real(path: &Value) -> bool {
    let path = path.as_str().unwrap();
    path.starts_with('/') && path.split('/').all(|name| name != "..")
}

fn is_held(path: &Value) -> bool {
    let mut names = path.as_str().unwrap().split('/');
    is_real(path) && names.any(|name| name.starts_with(HOLDING_PREFIX))
}
