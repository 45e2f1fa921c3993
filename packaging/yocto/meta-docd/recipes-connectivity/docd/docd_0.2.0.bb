# nooelint: oelint.var.bbclassextend,oelint.var.suggestedvar.BUGTRACKER - target only, no tracker
SUMMARY = "Private name resolution with DNS over CoAP"
DESCRIPTION = "A stub resolver and gateway for DNS over CoAP (RFC 9953) with OSCORE and DTLS, \
               an NSS module, and a client library."
HOMEPAGE = "https://www.rfc-editor.org/info/rfc9953"
SECTION = "net"
LICENSE = "MIT"
LIC_FILES_CHKSUM = "file://LICENSE;md5=9ea0bafcb0991b8dc18d824baea057ff"

CVE_PRODUCT = "docd"

DEPENDS = "c-ares json-c libcbor libcoap nghttp2 openssl systemd"

# The recipe builds the source tree that holds this layer.
# nooelint: oelint.vars.fileextrapaths,oelint.vars.outofcontext
FILESEXTRAPATHS:prepend := "${THISDIR}/../../../../..:"
SRC_URI = "\
    file://CMakeLists.txt;subdir=${BP} \
    file://LICENSE;subdir=${BP} \
    file://cmake;subdir=${BP} \
    file://daemon;subdir=${BP} \
    file://docctl;subdir=${BP} \
    file://include;subdir=${BP} \
    file://man;subdir=${BP} \
    file://nss;subdir=${BP} \
    file://packaging;subdir=${BP} \
    file://src;subdir=${BP} \
"

inherit bash-completion cmake features_check pkgconfig systemd useradd

REQUIRED_DISTRO_FEATURES = "systemd"

# docd and its NSS module need glibc.
COMPATIBLE_HOST:libc-musl = "null"

PACKAGECONFIG ??= ""
PACKAGECONFIG[quic] = "-DDOCD_QUIC=ON,-DDOCD_QUIC=OFF,gnutls ngtcp2"

EXTRA_OECMAKE = "-DDOCD_UNIT_DIR=${systemd_system_unitdir} -DDOC_CRYPTO=openssl"

USERADD_PACKAGES = "${PN}"
USERADD_PARAM:${PN} = "--system --no-create-home --home-dir / --shell /sbin/nologin --user-group docd"

SYSTEMD_SERVICE:${PN} = "docd.service docd.socket docd-dns.socket"

do_install:append() {
    # Without it the unit cannot start on a read-only root.
    install -d -o docd -g docd ${D}${localstatedir}/lib/docd

    install -d ${D}${nonarch_libdir}/NetworkManager/dispatcher.d ${D}${libexecdir}/dhcpcd-hooks \
        ${D}${sysconfdir}/udhcpc.d ${D}${base_sbindir}
    hooks=${D}${datadir}/docd/hooks
    ln -sr $hooks/NetworkManager ${D}${nonarch_libdir}/NetworkManager/dispatcher.d/50-docd
    ln -sr $hooks/dhcpcd ${D}${libexecdir}/dhcpcd-hooks/25-docd
    ln -sr $hooks/udhcpc ${D}${sysconfdir}/udhcpc.d/60docd
    ln -sr ${D}${bindir}/docctl ${D}${base_sbindir}/resolvconf
}

PACKAGES =+ "${PN}-quic ${PN}-resolvconf libnss-doc"

FILES:${PN} += "\
    ${nonarch_libdir}/NetworkManager \
    ${nonarch_libdir}/sysusers.d \
    ${nonarch_libdir}/tmpfiles.d \
    ${systemd_system_unitdir} \
"
FILES:${PN}-quic += "${libdir}/docd"
FILES:${PN}-resolvconf += "${base_sbindir}/resolvconf"
FILES:libnss-doc += "${datadir}/libnss-doc ${libdir}/libnss_doc.so.2"

# It is loaded when https:// is used, so the scan of libraries does not see it.
RDEPENDS:${PN} += "libnghttp2"
RDEPENDS:${PN}-quic = "${PN}"
RDEPENDS:${PN}-resolvconf = "${PN}"
RDEPENDS:libnss-doc = "${PN} base-files"
RDEPENDS:${PN}:append:libc-glibc = " glibc-gconv-utf-16"
RRECOMMENDS:${PN} += "ca-certificates libnss-doc ${@bb.utils.contains('PACKAGECONFIG', 'quic', '${PN}-quic', '', d)}"
RCONFLICTS:${PN}-resolvconf = "openresolv resolvconf"

CONFFILES:${PN} = "${sysconfdir}/docd/docd.conf"
# Known to debian.bbclass, which would rename the package after its library.
# nooelint: oelint.vars.mispell.unknown
DEBIAN_NOAUTONAME:libnss-doc = "1"

pkg_postinst:libnss-doc() {
    sh $D${datadir}/libnss-doc/edit-nsswitch add "$D"
}

pkg_prerm:libnss-doc() {
    sh $D${datadir}/libnss-doc/edit-nsswitch remove "$D"
}
