//! Ranks texts for a query by BM25, in which a rare word counts for more than a common one.

use bm25::{Document, SearchEngineBuilder, Tokenizer};
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

/// Splits a text into words, without their case, their accents or an English ending.
struct Words(Stemmer);

impl Tokenizer for Words {
    fn tokenize(&self, text: &str) -> Vec<String> {
        let is_accent = |c: &char| ('\u{300}'..='\u{36f}').contains(c);
        let plain = String::from_iter(text.nfkd().filter(|c| !is_accent(c))).to_lowercase();
        // Names such as `DATABASE_URL` and `main.rs` are found by their parts.
        let plain = plain.replace(['_', '.', ':'], " ").replace('’', "'");
        let words = plain.unicode_words();
        words.map(|word| self.0.stem(word).into_owned()).collect()
    }
}

/// The positions of the texts that share a word with `query`. Of two that fit it equally well, the later is first.
pub fn best_first<'a>(texts: impl Iterator<Item = &'a str>, query: &str) -> Vec<usize> {
    let documents = texts.enumerate().map(|(at, text)| Document::new(at, text));
    let words = Words(Stemmer::create(Algorithm::English));
    let engine =
        SearchEngineBuilder::<usize, u64, _>::with_tokenizer_and_documents(words, documents);
    let mut found = engine.build().search(query, None);
    found.sort_by(|one, other| {
        (other.score.total_cmp(&one.score)).then(other.document.id.cmp(&one.document.id))
    });
    found.into_iter().map(|found| found.document.id).collect()
}
