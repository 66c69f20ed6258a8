//! The scopes that a login has to ask for, so that its token has the claims that the proxy reads.

/// Assumed of a provider that does not list its scopes.
const COMMON: [&str; 3] = ["email", "groups", "profile"];

/// By section 5.4 of OpenID Connect Core. Entra ID also gives `oid` and `tid` only with `profile`.
const STANDARD: [(&str, &[&str]); 3] = [
    ("email", &["email_verified"]),
    ("phone", &["phone_number", "phone_number_verified"]),
    (
        "profile",
        &["name", "family_name", "given_name", "middle_name", "nickname", "preferred_username", "locale", "oid", "tid"],
    ),
];

/// Only those that the provider supports, since some refuse a login that asks for another. Any scope is taken to give
/// the claim of its own name.
pub fn needed(supported: Option<&[String]>, is_read: impl Fn(&str) -> bool) -> Vec<String> {
    let mut scopes = supported.map_or_else(|| COMMON.map(String::from).into(), <[_]>::to_vec);
    scopes.retain(|scope| {
        let standard = STANDARD.iter().filter(|(name, _)| name == scope).flat_map(|(_, claims)| claims.iter().copied());
        standard.chain([scope.as_str()]).any(&is_read)
    });
    scopes
}
