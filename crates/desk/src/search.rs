//! Ranked search of the knowledge base: BM25 over stemmed English words.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use rust_stemmers::{Algorithm, Stemmer};
use serde::Deserialize;

const MAX_RESULTS: usize = 3;
const MAX_STEMS: usize = 10_000;
/// A result is dropped if its score is below this fraction of the best one's, since it then shares
/// only stray words with the query.
const MIN_SHARE_OF_BEST: f32 = 0.4;
/// A word in the title or keywords counts as much as this many in the body.
const TOPIC_WEIGHT: f32 = 3.0;
// BM25's customary constants.
const K1: f32 = 1.2;
const B: f32 = 0.75;

#[rustfmt::skip]
const STOP_WORDS: &[&str] = &[
    "a", "about", "after", "all", "also", "am", "an", "and", "any", "are", "as", "at", "be", "been",
    "but", "by", "can", "could", "did", "do", "does", "each", "every", "for", "from", "get", "had",
    "has", "have", "hello", "here", "hi", "how", "i", "if", "in", "is", "it", "its", "just", "me",
    "my", "new", "next", "no", "not", "of", "on", "one", "only", "or", "our", "out", "please", "s",
    "should", "so", "t", "than", "thanks", "that", "the", "their", "them", "then", "there", "they",
    "this", "to", "too", "under", "up", "us", "was", "we", "were", "what", "when", "where", "which",
    "who", "why", "will", "with", "would", "you", "your",
];

#[derive(Deserialize)]
pub(crate) struct Article {
    pub id: String,
    pub title: String,
    pub keywords: String,
    pub body: String,
}

pub(crate) struct KnowledgeBase {
    articles: Vec<Article>,
    /// For each term, the position of every article that has it and the score that it earns there.
    scores: HashMap<String, Vec<(usize, f32)>>,
}

impl KnowledgeBase {
    pub fn new(articles: Vec<Article>) -> Self {
        let counts: Vec<_> = articles.iter().map(term_counts).collect();
        let lengths: Vec<f32> = counts.iter().map(|count| count.values().sum()).collect();
        let total = articles.len() as f32;
        let mean_length = lengths.iter().sum::<f32>() / total;
        let mut scores = HashMap::<_, Vec<_>>::new();
        for (position, count) in counts.into_iter().enumerate() {
            let damping = K1 * (1.0 - B + B * lengths[position] / mean_length);
            for (term, times) in count {
                scores
                    .entry(term)
                    .or_default()
                    .push((position, times * (K1 + 1.0) / (times + damping)));
            }
        }
        for entries in scores.values_mut() {
            let holders = entries.len() as f32;
            let rarity = ((total - holders + 0.5) / (holders + 0.5)).ln_1p();
            entries.iter_mut().for_each(|(_, score)| *score *= rarity);
        }
        Self { articles, scores }
    }

    /// The best matches for `query`, best first.
    pub fn search(&self, query: &str) -> Vec<&Article> {
        let mut ranked: Vec<_> = self.articles.iter().map(|article| (article, 0.0_f32)).collect();
        for term in terms(query).collect::<BTreeSet<_>>() {
            for &(position, score) in self.scores.get(&term).into_iter().flatten() {
                ranked[position].1 += score;
            }
        }
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let floor = ranked.first().map_or(0.0, |(_, best)| best * MIN_SHARE_OF_BEST);
        ranked
            .into_iter()
            .take(MAX_RESULTS)
            .filter(|&(_, score)| score > floor)
            .map(|(article, _)| article)
            .collect()
    }
}

/// The words of `text`, in lower case.
pub(crate) fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

/// The stems of the words that say what `text` is about.
pub(crate) fn terms(text: &str) -> impl Iterator<Item = String> {
    // Skip overlong words. No real word is this long, and stemming takes more than linear time.
    words(text)
        .filter(|word| word.len() <= 40 && STOP_WORDS.binary_search(&word.as_str()).is_err())
        .map(stem)
}

/// Stems a word, with a cache, because the same articles and tickets are stemmed repeatedly.
fn stem(word: String) -> String {
    thread_local!(static STEMS: RefCell<HashMap<String, String>> = RefCell::default());
    STEMS.with_borrow_mut(|stems| {
        if stems.len() == MAX_STEMS {
            stems.clear();
        }
        let stem = |word: &String| Stemmer::create(Algorithm::English).stem(word).into_owned();
        stems.entry(word).or_insert_with_key(stem).clone()
    })
}

fn term_counts(article: &Article) -> HashMap<String, f32> {
    let mut counts = HashMap::new();
    let fields =
        [(&article.title, TOPIC_WEIGHT), (&article.keywords, TOPIC_WEIGHT), (&article.body, 1.0)];
    for (text, weight) in fields {
        terms(text).for_each(|term| *counts.entry(term).or_default() += weight);
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    fn found(query: &str) -> Vec<String> {
        KnowledgeBase::new(fixtures::articles())
            .search(query)
            .iter()
            .map(|a| a.id.clone())
            .collect()
    }

    #[test]
    fn the_article_on_the_topic_comes_first() {
        for (query, id) in [
            ("I forgot my PASSWORD", "KB-101"),
            ("refunding a charge", "KB-102"),
            ("exporting to a spreadsheet", "KB-104"),
            ("getting 429s: rate limited?", "KB-105"),
            ("hacked, should I change my password?", "KB-109"),
            ("cancelling", "KB-110"),
        ] {
            assert_eq!(found(query)[0], id, "{query}");
        }
    }

    #[test]
    fn a_title_outranks_a_mention_and_results_are_capped() {
        assert_eq!(found("password"), ["KB-101", "KB-109"]);
        assert_eq!(found("settings").len(), MAX_RESULTS);
    }

    #[test]
    fn a_query_without_a_known_word_finds_nothing() {
        for query in ["", "how do I", "zebra", "?!"] {
            assert!(found(query).is_empty(), "{query}");
        }
    }

    #[test]
    fn stop_words_are_sorted_for_the_binary_search() {
        assert!(STOP_WORDS.is_sorted());
    }
}
