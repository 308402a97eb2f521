/* Compiles only if src/sys/macos/layout.rs agrees with Apple's headers. */
#include <fcntl.h>
#include <libproc.h>
#include <mach/mach_time.h>
#include <stddef.h>
#include <sys/sysctl.h>

#define IS(name, value) _Static_assert((name) == (value), #name)
#define SIZE(type, bytes) IS(sizeof(struct type), bytes)
#define AT(type, field, offset) IS(offsetof(struct type, field), offset)

SIZE(kinfo_proc, 648);
AT(kinfo_proc, kp_proc.p_starttime, 0);
AT(kinfo_proc, kp_proc.p_flag, 32);
AT(kinfo_proc, kp_proc.p_stat, 36);
AT(kinfo_proc, kp_proc.p_oppid, 44);
AT(kinfo_proc, kp_proc.p_comm, 243);
AT(kinfo_proc, kp_eproc.e_ppid, 560);
IS(P_TRACED, 0x800);
IS(P_WEXIT, 0x2000);

AT(proc_fileinfo, fi_openflags, 0);
IS(FWRITE, 0x2);

SIZE(vnode_fdinfo, 176);
AT(vnode_fdinfo, pvi, 24);
SIZE(vnode_fdinfowithpath, 1200);
AT(vnode_fdinfowithpath, pvip.vip_path, 176);

SIZE(pipe_fdinfo, 184);
AT(pipe_fdinfo, pipeinfo.pipe_handle, 160);
AT(pipe_fdinfo, pipeinfo.pipe_peerhandle, 168);

SIZE(socket_fdinfo, 792);
AT(socket_fdinfo, psi.soi_so, 160);
AT(socket_fdinfo, psi.soi_rcv.sbi_cc, 208);
AT(socket_fdinfo, psi.soi_snd.sbi_cc, 232);
AT(socket_fdinfo, psi.soi_kind, 256);
AT(socket_fdinfo, psi.soi_proto, 264);
IS(SOCKINFO_TCP, 2);
IS(SOCKINFO_UN, 3);

AT(tcp_sockinfo, tcpsi_ini.insi_fport, 0);
AT(tcp_sockinfo, tcpsi_ini.insi_lport, 4);
AT(tcp_sockinfo, tcpsi_ini.insi_vflag, 24);
AT(tcp_sockinfo, tcpsi_ini.insi_faddr, 32);
AT(tcp_sockinfo, tcpsi_ini.insi_laddr, 48);
AT(tcp_sockinfo, tcpsi_state, 80);
AT(in4in6_addr, i46a_addr4, 12);
IS(INI_IPV4, 0x1);
IS(TSI_S_LISTEN, 1);
IS(TSI_S_SYN_SENT, 2);
IS(TSI_S_ESTABLISHED, 4);
IS(TSI_S_FIN_WAIT_2, 9);

AT(un_sockinfo, unsi_conn_so, 0);
AT(un_sockinfo, unsi_addr.ua_sun.sun_path, 18);
AT(un_sockinfo, unsi_caddr.ua_sun.sun_path, 273);

SIZE(proc_taskinfo, 96);
SIZE(proc_threadinfo, 112);
SIZE(proc_regionwithpathinfo, 1272);
SIZE(proc_fdinfo, 8);
SIZE(rusage_info_v0, 96);
SIZE(mach_timebase_info, 8);

IS(PROC_ALL_PIDS, 1);
IS(PROC_PPID_ONLY, 6);
IS(PROC_PIDTHREADID64INFO, 15);
IS(PROC_PIDFDVNODEINFO, 1);
IS(PROC_PIDFDVNODEPATHINFO, 2);
IS(PROC_PIDFDSOCKETINFO, 3);
IS(PROC_PIDFDPIPEINFO, 6);
