//! A mutex whose waiters can be recognised in a dump.

use std::cell::UnsafeCell;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use windows_sys::Win32::System::Threading::{AcquireSRWLockExclusive, ReleaseSRWLockExclusive, SRWLOCK};

/// It waits in a function that the system exports. The standard library's waits in one that has no name in a
/// program built with Microsoft's tools.
#[derive(Default)]
pub struct DumpVisibleMutex<T> {
    lock: UnsafeCell<SRWLOCK>,
    value: UnsafeCell<T>,
}

// SAFETY: the lock holds no pointer while it is free, and it is borrowed while it is not.
unsafe impl<T: Send> Send for DumpVisibleMutex<T> {}
// SAFETY: only the holder of the lock reaches the value.
unsafe impl<T: Send> Sync for DumpVisibleMutex<T> {}

/// It stays with the thread that took the lock.
pub struct Guard<'a, T>(&'a DumpVisibleMutex<T>, PhantomData<*mut T>);

impl<T> DumpVisibleMutex<T> {
    pub fn new(value: T) -> Self {
        Self { lock: UnsafeCell::default(), value: value.into() }
    }

    pub fn lock(&self) -> Result<Guard<'_, T>, Infallible> {
        // SAFETY: a lock of all zeros is a free one, and it cannot move while it is borrowed.
        unsafe { AcquireSRWLockExclusive(self.lock.get()) };
        Ok(Guard(self, PhantomData))
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this holds the lock.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: this holds the lock.
        unsafe { ReleaseSRWLockExclusive(self.0.lock.get()) };
    }
}
