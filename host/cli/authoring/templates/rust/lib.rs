use toolcell_sdk::prelude::*;

struct Tools;

// Each method is a tool, and its doc comment is what a model reads.
#[agent_tools]
impl Tools {
    /// Greet someone by name.
    fn greet(&self, name: String) -> String {
        format!("Hello, {name}!")
    }

    /// Count the words in a text file.
    fn count_words(&self, path: ReadPath) -> Result<usize> {
        // A `ReadPath` lets the call read what that argument names, and nothing else.
        Ok(std::fs::read_to_string(path)?.split_whitespace().count())
    }
}

#[cfg(test)]
mod tests {
    use toolcell_sdk::testing::TestHost;

    use super::*;

    #[test]
    fn greets_by_name() {
        let greeting = TestHost::start().call::<Tools>("greet", json!({"name": "world"}));
        assert_eq!(greeting.unwrap(), "Hello, world!");
    }

    #[test]
    fn counts_words() {
        let path = std::env::temp_dir().join(format!("words-{}.txt", std::process::id()));
        std::fs::write(&path, "one two\nthree").unwrap();
        let count = TestHost::start().call::<Tools>("count_words", json!({"path": path}));
        std::fs::remove_file(path).unwrap();
        assert_eq!(count.unwrap(), 3);
    }
}
