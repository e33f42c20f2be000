# What the Python wheel holds beside python/pleat: libpleat and the CLI, in one folder.

# A wheel has no links, so the library has its plain name.
set_property(TARGET pleat PROPERTY VERSION)
set_property(TARGET pleat PROPERTY SOVERSION)
set_property(TARGET pleat-cli PROPERTY INSTALL_RPATH $ORIGIN)
install(TARGETS pleat pleat-cli DESTINATION pleat/_native)
