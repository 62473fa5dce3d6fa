//! Checks the names of files and variables, wherever they are written: in a table, in a flag or in a tool's needs.

use toolcell_core::Error;

/// Gives `value` back if a condition on it `holds`, and otherwise an error that quotes it.
pub fn require(holds: bool, value: &str, problem: &str) -> Result<String, Error> {
    if holds {
        Ok(value.to_owned())
    } else {
        Err(Error::new(format!("{value:?} {problem}")))
    }
}

pub fn path(path: &str) -> Result<String, Error> {
    require(
        !path.is_empty(),
        path,
        "is empty: write \".\" for the project's directory",
    )?;
    require(
        !path.contains(char::is_control),
        path,
        "holds a control character: separate directories with `/`",
    )
}

pub fn variable(name: &str) -> Result<String, Error> {
    let legal = !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    require(
        legal,
        name,
        "is not a variable's name: use letters, digits and `_`",
    )
}
