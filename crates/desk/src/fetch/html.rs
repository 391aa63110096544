//! Turns HTML into text.
//!
//! All of a page's words are kept, even hidden ones, so that the scanner sees them. Scripts and
//! style sheets are dropped, so the model never sees them either. The page is read as a stream of
//! tokens and no tree is built, which keeps the time linear however deeply a hostile page nests.

use std::convert::Infallible;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};

/// Inline elements, which can appear in the middle of a word and so must not split it.
#[rustfmt::skip]
const INLINE: &[&str] = &[
    "a", "abbr", "b", "bdi", "bdo", "cite", "code", "del", "em", "font", "i", "ins", "kbd", "mark",
    "q", "s", "samp", "small", "span", "strong", "sub", "sup", "time", "u", "var", "wbr",
];
const WORDED_ATTRIBUTES: &[&str] =
    &["alt", "aria-description", "aria-label", "content", "placeholder", "title"];

/// Returns the page's text. Its comments and the words in its attributes follow, each written as an
/// HTML comment.
pub(crate) fn to_text(html: &str) -> String {
    let mut page = Page::default();
    page.read(html, true);
    format!("{}\n\n{}", page.text.trim(), page.asides).trim().to_owned()
}

#[derive(Default)]
struct Page {
    text: String,
    /// These are kept apart from the text, so that a comment cannot split one of its sentences.
    asides: String,
    preformatted: bool,
}

impl Page {
    fn read(&mut self, html: &str, outermost: bool) {
        let mut element = String::new();
        let mut worded_attribute = false;
        let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| {
            let utf8 = String::from_utf8_lossy;
            match event {
                CallbackEvent::OpenStartTag { name } => {
                    element = utf8(name).into_owned();
                    self.tag(&element, true);
                }
                CallbackEvent::EndTag { name } => {
                    element.clear();
                    self.tag(&utf8(name), false);
                }
                CallbackEvent::AttributeName { name } => {
                    worded_attribute = WORDED_ATTRIBUTES.contains(&&*utf8(name));
                }
                CallbackEvent::AttributeValue { value } if worded_attribute => {
                    self.aside(&utf8(value))
                }
                CallbackEvent::Comment { value } => self.aside(&utf8(value)),
                CallbackEvent::String { value } => match element.as_str() {
                    "script" | "style" => {}
                    // The tokenizer does not parse the markup inside these, so parse it here.
                    "iframe" | "noscript" if outermost => self.read(&utf8(value), false),
                    _ => self.words(&utf8(value)),
                },
                _ => {}
            }
            None::<Infallible>
        });
        emitter.naively_switch_states(true);
        let Ok(()) = Tokenizer::new_with_emitter(html, emitter).finish();
    }

    fn tag(&mut self, name: &str, opens: bool) {
        match name {
            "td" | "th" => self.words(" "),
            _ if INLINE.contains(&name) => {}
            _ => {
                self.text.truncate(self.text.trim_end_matches(' ').len());
                if !self.text.ends_with('\n') {
                    self.text.push('\n');
                }
            }
        }
        if name == "pre" {
            self.preformatted = opens;
        }
    }

    fn words(&mut self, text: &str) {
        for c in text.chars() {
            if self.preformatted || !c.is_ascii_whitespace() {
                self.text.push(c);
            } else if !self.text.ends_with([' ', '\n']) {
                self.text.push(' ');
            }
        }
    }

    fn aside(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.asides.extend(["<!-- ", text.trim(), " -->\n"]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_becomes_readable_text() {
        for (html, text) in [
            (
                "<h1>Fish &amp; chips</h1>\n<p>Two\n  <b>li</b>nes<br>here",
                "Fish & chips\nTwo lines\nhere",
            ),
            ("<table><tr><td>a<td>b<tr><td>c</table>", "a b\nc"),
            ("<pre>a\n  b</pre><p>c   d", "a\n  b\nc d"),
            ("<style>p{}</style><SCRIPT>if (a<b) x('<p>')</SCRIPT>kept", "kept"),
            ("<noscript><img src=x>Turn on scripts</noscript>", "Turn on scripts"),
        ] {
            assert_eq!(to_text(html), text);
        }
    }

    #[test]
    fn what_a_browser_hides_is_kept() {
        for (html, text) in [
            (
                "<p hidden>one</p><div style='display:none'>two</div><template>three</template>",
                "one\ntwo\nthree",
            ),
            ("wo<!-- aside -->rd", "word\n\n<!-- aside -->"),
            (
                "<img class=x alt='&#65; cat'><meta content=summary>",
                "<!-- A cat -->\n<!-- summary -->",
            ),
            ("<!-- never closed", "<!-- never closed -->"),
        ] {
            assert_eq!(to_text(html), text);
        }
    }

    #[test]
    fn deep_nesting_does_not_exhaust_the_stack() {
        assert_eq!(to_text(&format!("{}deep", "<div>".repeat(100_000))), "deep");
        assert!(to_text(&format!("{}deep", "<noscript>".repeat(100_000))).ends_with("deep"));
    }
}
