//! `vestibule certs`

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use super::console::tell;
use super::files::{self, Destination};
use crate::config::{LOOPBACK_NAMES, PairSource, certificate_name, units};
use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::files::staged::{PRIVATE, PUBLIC};
use crate::tls::issue;
use crate::tls::pem::{self, Pair, Pem};

#[derive(Args)]
pub struct CertsArgs {
    /// Where ca.crt, ca.key, tls.crt and tls.key go. A CA that is there already is used, and never replaced
    #[arg(long, value_name = "DIR")]
    out_dir: PathBuf,

    /// Names and addresses that clients use, besides loopback's
    #[arg(long, value_name = "NAME", required = true, num_args = 1.., value_delimiter = ',')]
    #[arg(value_parser = certificate_name)]
    san: Vec<String>,

    /// Issue under this CA, such as vcluster's server-ca.crt
    #[arg(long, value_name = "FILE", requires = "ca_key_file")]
    ca_cert_file: Option<PathBuf>,

    /// Key of that CA. It is not copied
    #[arg(long, value_name = "FILE", requires = "ca_cert_file")]
    ca_key_file: Option<PathBuf>,

    /// Life of the serving certificate, never past the CA's
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = units::timeout)]
    duration: Duration,

    /// Replace tls.crt and tls.key
    #[arg(long)]
    force: bool,
}

/// A file's name in the directory, its text and its mode.
type Planned = (&'static str, String, u32);

pub fn run(args: CertsArgs) -> Result<(), SetupError> {
    let directory = &args.out_dir;
    let (authority, mut planned) = authority(&args)?;
    let mut names = args.san.clone();
    names.extend(LOOPBACK_NAMES.map(String::from).into_iter().filter(|name| !args.san.contains(name)));
    let serving = issue::serving(&authority, &names, args.duration)?;
    let chain = serving.certificate + &pem::text(&issue::intermediates(&authority)?);
    planned.extend([("tls.key", serving.key, PRIVATE), ("tls.crt", chain, PUBLIC)]);

    let created = DirBuilder::new().recursive(true).mode(0o700).create(directory);
    created.map_err(|error| files::unwritable(directory, &error))?;
    // No file is written unless all may be.
    let destinations = planned.iter().map(|(name, ..)| Destination::new(&directory.join(name), args.force));
    for (destination, (name, text, mode)) in destinations.collect::<Result<Vec<_>, _>>()?.into_iter().zip(&planned) {
        destination.write(text, *mode)?;
        tell(format_args!("wrote {}", directory.join(name).display()));
    }
    let [certificate, key, ca] = ["tls.crt", "tls.key", "ca.crt"].map(|name| directory.join(name));
    tell(format_args!(
        "The certificate is for {}. Clients must trust {}. Serve it with:",
        names.join(", "),
        ca.display()
    ));
    tell(format_args!(
        "  vestibule serve --tls-cert-file {} --tls-private-key-file {}",
        certificate.display(),
        key.display()
    ));
    Ok(())
}

/// The CA to issue under, and those of its files that the directory lacks.
fn authority(args: &CertsArgs) -> Result<(Pair, Vec<Planned>), SetupError> {
    let (kept, kept_key) = (args.out_dir.join("ca.crt"), args.out_dir.join("ca.key"));
    let is_there = |path: &Path| path.symlink_metadata().is_ok();
    let sources = &mut Sources::default();

    if let Some((certificate, key)) = args.ca_cert_file.clone().zip(args.ca_key_file.clone()) {
        let given = Pair::read(sources, ["--ca-cert-file", "--ca-key-file"], &PairSource::files(certificate, key))?;
        let certificates = given.certificate.certificates()?;
        if !is_there(&kept) && !is_there(&kept_key) {
            return Ok((given, vec![("ca.crt", pem::text(&certificates), PUBLIC)]));
        }
        let present = Pem::read(sources, "the CA", &kept).and_then(|pem| pem.certificates());
        if present.is_ok_and(|present| present == certificates) {
            return Ok((given, Vec::new()));
        }
        return Err(SetupError::new(
            format!("{} holds another CA than --ca-cert-file", args.out_dir.display()),
            "choose another --out-dir, or move its ca.crt and ca.key away",
        ));
    }
    match (is_there(&kept), is_there(&kept_key)) {
        (true, true) => {
            Ok((Pair::read(sources, ["the CA", "the CA's key"], &PairSource::files(kept, kept_key))?, Vec::new()))
        }
        (false, false) => {
            let new = issue::authority()?;
            Ok((new.pair(), vec![("ca.key", new.key, PRIVATE), ("ca.crt", new.certificate, PUBLIC)]))
        }
        _ => Err(SetupError::new(
            format!("{} holds only one of ca.crt and ca.key", args.out_dir.display()),
            "name both with --ca-cert-file and --ca-key-file, or choose another --out-dir for a new CA",
        )),
    }
}
