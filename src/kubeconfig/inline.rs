//! Takes a credential out of a kubeconfig that a tenant wrote. Its server, proxy, files and plugins are never looked at.

use super::merge::{choose, yaml_options};
use super::schema::{Document, Text, decode};
use crate::config::{Inline, InlineAccess};
use crate::error::SetupError;

const FIX: &str = "have vcluster write the Secret again, by restarting it";

pub fn read(text: &str) -> Result<InlineAccess, SetupError> {
    // Aliases could make a large document of a small text.
    let mut options = yaml_options();
    options.budget = serde_saphyr::budget! { max_aliases: 0 };
    // The parser's message would quote the text, and the chooser's the tenant's names.
    let document = serde_saphyr::from_str_with_options::<Document>(text, options)
        .map_err(|_| SetupError::new("is not a valid kubeconfig", FIX))?;
    let (cluster, user, _) =
        choose(document, None, true).map_err(|_| SetupError::new("has no usable current context", FIX))?;
    let pem = |origin, data: &Text| {
        data.get().map(|data| decode(origin, data).map(|text| Inline { origin, text: text.into() })).transpose()
    };
    let certificate = pem("client-certificate-data", &user.client_certificate_data)?;
    let access = InlineAccess {
        authority: pem("certificate-authority-data", &cluster.certificate_authority_data)?,
        pair: certificate.zip(pem("client-key-data", &user.client_key_data)?),
        token: user.token.get().map(|token| Inline { origin: "token", text: token.trim().into() }),
    };
    if access.pair.is_none() && access.token.is_none() {
        return Err(SetupError::new(
            "holds no credential of its own, and no plugin is run and no file is opened for a tenant",
            "give its user client-certificate-data and client-key-data, or a token",
        ));
    }
    Ok(access)
}
