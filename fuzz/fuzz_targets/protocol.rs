#![no_main]

sheepdog_fuzz::target!(protocol);
