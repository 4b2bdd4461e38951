"""What an executable says about itself: ELF and DWARF."""
