//! Regular expressions with Go's meaning. Rust's differ in their classes, and have syntax that Go reads as plain text.

use regex::{Regex, RegexBuilder};
use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{
    AssertionKind, Ast, ClassPerl, ClassPerlKind, ClassSetBinaryOp, ClassSetItem, Flag, Flags, FlagsItemKind,
    RepetitionKind, Span, Visitor, visit,
};

use crate::error::SetupError;

const LARGEST_COMPILED: usize = 256 << 10;

pub fn compile(pattern: &str) -> Result<Regex, SetupError> {
    let refuse = |problem: &dyn std::fmt::Display| {
        SetupError::new(format!("the pattern {pattern:?} is not supported: {problem}"), "write it with plain classes")
    };
    let parsed = Parser::new().parse(pattern).map_err(|error| refuse(error.kind()))?;
    let replacements =
        visit(&parsed, Replacements { pattern, found: Vec::new() }).map_err(|problem| refuse(&problem))?;
    let mut translated = pattern.to_owned();
    for (span, replacement) in replacements.into_iter().rev() {
        translated.replace_range(span.start.offset..span.end.offset, &replacement);
    }
    RegexBuilder::new(&translated).size_limit(LARGEST_COMPILED).build().map_err(|_| refuse(&"it is too large"))
}

struct Replacements<'a> {
    pattern: &'a str,
    found: Vec<(Span, String)>,
}

impl Replacements<'_> {
    /// In Go these match ASCII alone.
    fn perl_class(&mut self, class: &ClassPerl) {
        let members = match class.kind {
            ClassPerlKind::Digit => "0-9",
            ClassPerlKind::Space => r"\t\n\f\r ",
            ClassPerlKind::Word => "0-9A-Za-z_",
        };
        self.found.push((class.span, format!("[{}{members}]", if class.negated { "^" } else { "" })));
    }
}

impl Visitor for Replacements<'_> {
    type Output = Vec<(Span, String)>;
    type Err = &'static str;

    fn finish(self) -> Result<Self::Output, Self::Err> {
        Ok(self.found)
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), Self::Err> {
        match ast {
            Ast::ClassPerl(class) => self.perl_class(class),
            Ast::ClassUnicode(_) => return Err("it has a Unicode class"),
            Ast::Flags(set) => check_flags(&set.flags)?,
            Ast::Group(group) => group.flags().map_or(Ok(()), check_flags)?,
            Ast::Repetition(repetition) if matches!(repetition.op.kind, RepetitionKind::Range(_)) => {
                let counts = self.pattern.get(repetition.op.span.start.offset..repetition.op.span.end.offset);
                let has_leading_zero = |count: &str| count.len() > 1 && count.starts_with('0');
                if counts
                    .is_none_or(|counts| counts.contains(' ') || counts.split(['{', ',', '}']).any(has_leading_zero))
                {
                    return Err("a count has a space or a leading zero");
                }
            }
            Ast::Assertion(assertion) => match assertion.kind {
                AssertionKind::WordBoundary => self.found.push((assertion.span, r"(?-u:\b)".into())),
                AssertionKind::StartLine
                | AssertionKind::EndLine
                | AssertionKind::StartText
                | AssertionKind::EndText => {}
                _ => return Err(r"it has a word boundary other than \b"),
            },
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Self::Err> {
        match item {
            ClassSetItem::Perl(class) => self.perl_class(class),
            ClassSetItem::Unicode(_) => return Err("it has a Unicode class"),
            ClassSetItem::Bracketed(_) => return Err("it has an unescaped [ in a class"),
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ClassSetBinaryOp) -> Result<(), Self::Err> {
        Err("it has &&, -- or ~~ in a class")
    }
}

fn check_flags(flags: &Flags) -> Result<(), &'static str> {
    let is_rusts_own =
        |kind: &FlagsItemKind| matches!(kind, FlagsItemKind::Flag(Flag::Unicode | Flag::CRLF | Flag::IgnoreWhitespace));
    if flags.items.iter().any(|item| is_rusts_own(&item.kind)) { Err("it has a flag that Go lacks") } else { Ok(()) }
}
