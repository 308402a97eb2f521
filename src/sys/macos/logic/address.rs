//! A name for a socket that fits an address, where no path leads to a descriptor's directory.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// In bytes.
const LONGEST: usize = 103;

pub struct Address {
    pub path: PathBuf,
    /// A long path is reached through a link to its directory, which goes when this does.
    link: Option<PathBuf>,
}

impl Address {
    /// `folder` is called only if a link is needed. It must return a folder that no other user can write to.
    pub fn within(path: &Path, folder: impl FnOnce() -> io::Result<PathBuf>) -> io::Result<Self> {
        match (path.parent(), path.file_name()) {
            (Some(dir), Some(name)) if path.as_os_str().len() > LONGEST => {
                let link =
                    folder()?.join(format!("sheepdog-{:016x}", u64::from_ne_bytes(crate::sys::random())));
                std::os::unix::fs::symlink(std::path::absolute(dir)?, &link)?;
                Ok(Self { path: link.join(name), link: Some(link) })
            }
            _ => Ok(Self { path: path.to_owned(), link: None }),
        }
    }
}

impl Drop for Address {
    fn drop(&mut self) {
        if let Some(link) = &self.link {
            let _ = fs::remove_file(link);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::*;

    #[test]
    fn a_socket_too_deep_for_an_address_is_reached_and_no_link_is_left() {
        let links = tempfile::tempdir_in("/tmp").unwrap();
        let home = tempfile::tempdir().unwrap();
        let deep = home.path().join("é ".repeat(60));
        fs::create_dir(&deep).unwrap();
        let socket = deep.join("keeper.sock");
        let address = || Address::within(&socket, || Ok(links.path().into())).unwrap();

        let listener = UnixListener::bind(&address().path).unwrap();
        let _client = UnixStream::connect(&address().path).unwrap();
        listener.accept().unwrap();
        assert!(socket.exists());
        assert_eq!(fs::read_dir(links.path()).unwrap().count(), 0);
    }

    #[test]
    fn only_a_path_that_does_not_fit_needs_a_link() {
        let of_length = |length: usize| {
            let path = format!("/{}/s", "d".repeat(length - 3));
            Address::within(path.as_ref(), || Err(io::ErrorKind::NotFound.into())).map(|it| it.path.clone())
        };
        assert_eq!(of_length(103).unwrap().as_os_str().len(), 103);
        assert!(of_length(104).is_err());
    }
}
