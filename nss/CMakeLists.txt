# libnss_doc.so.2
