//! Folders and locks for state that is its owner's alone.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

const POLL: Duration = Duration::from_millis(2);

/// Makes `folder` and its parents, for their owner alone.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Waits up to `patience` for the lock on the file at `path`, which is made if need be. The lock
/// lasts until the result is dropped.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> std::io::Result<()> {
/// use guardrails_store::files::lock;
///
/// let folder = tempfile::tempdir()?;
/// let (path, patience) = (folder.path().join("lock"), std::time::Duration::from_millis(20));
/// let held = lock(&path, patience).await?;
/// assert!(lock(&path, patience).await.is_err());
/// drop(held);
/// assert!(lock(&path, patience).await.is_ok());
/// # Ok(()) }
/// ```
pub async fn lock(path: &Path, patience: Duration) -> io::Result<File> {
    let file = private().create(true).open(path)?;
    // It polls, because a thread that waits in `File::lock` cannot be told to give up.
    let taking = async {
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
                taken => return taken,
            }
        }
    };
    tokio::time::timeout(patience, taking).await.map_err(|_| {
        io::Error::new(io::ErrorKind::TimedOut, "another process keeps it locked")
    })??;
    Ok(file)
}

pub(crate) fn private() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

/// A file's device and inode, which tell it from a later file at the same path.
pub(crate) type Identity = (u64, u64);

/// `None` if there is no such file.
pub(crate) fn identity(path: &Path) -> Option<Identity> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
    }
    // Windows lets nobody delete or replace a database that is open.
    #[cfg(not(unix))]
    Some((0, path.as_os_str().len() as u64))
}
