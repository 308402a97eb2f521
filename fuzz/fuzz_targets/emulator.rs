#![no_main]

sheepdog_fuzz::target!(emulator);
