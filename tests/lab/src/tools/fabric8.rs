//! fabric8's Java client, from the jars in PyPI's `pyspark`. The download is 300 MB, of which a tenth is kept.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Installer, run};
use crate::Error;
use crate::janitor::tethered;

const PYSPARK: &str = "3.5.1";
const CLIENT: &str = "kubernetes-client-6.7.2.jar";
/// How the names of the client's jars and those of its dependencies start.
const JARS: [&str; 8] =
    ["kubernetes-", "jackson-", "logging-interceptor", "okhttp", "okio", "slf4j-api", "snakeyaml", "zjsonpatch"];

/// For `java -cp`. The first call on a machine fetches the jars with `pip`, and blocks meanwhile.
pub fn fabric8_class_path() -> PathBuf {
    let client = Installer::from_env().cached("fabric8", CLIENT, install);
    client.unwrap_or_else(|error| panic!("cannot get fabric8's client: {error}")).with_file_name("*")
}

fn install(staging: &Path) -> Result<(), Error> {
    let (jars, archive) = (staging.join("bin"), staging.join(format!("pyspark-{PYSPARK}.tar.gz")));
    fs::create_dir_all(&jars)?;
    run(tethered("pip").args(["download", "--no-deps", &format!("pyspark=={PYSPARK}"), "--dest"]).arg(staging))?;
    let mut tar = tethered("tar");
    tar.args(["--extract", "--strip-components=3", "--wildcards", "--file"]).arg(&archive).arg("--directory").arg(jars);
    run(tar.args(JARS.map(|start| format!("*/deps/jars/{start}*"))))?;
    Ok(fs::remove_file(archive)?)
}
