C     An F77 program that knows nothing of ncgds: classic_style PATH
      PROGRAM CLASSIC
      IMPLICIT NONE
      INCLUDE 'netcdf.inc'
      INTEGER N, NCID, DIMS(2), TID, KID, I, R, START(2), COUNT(2)
      PARAMETER (N = 20000)
      REAL T(N), BACK(N)
      INTEGER K(N)
      SAVE T, BACK, K
      CHARACTER*256 PATH
      CALL GETARG(1, PATH)
      CALL OK(NF_CREATE(PATH, NF_NETCDF4, NCID))
      CALL OK(NF_DEF_DIM(NCID, 'x', N, DIMS(1)))
      CALL OK(NF_DEF_DIM(NCID, 'time', NF_UNLIMITED, DIMS(2)))
      CALL OK(NF_DEF_VAR(NCID, 't', NF_FLOAT, 2, DIMS, TID))
      CALL OK(NF_DEF_VAR(NCID, 'k', NF_INT, 2, DIMS, KID))
      CALL OK(NF_DEF_VAR_DEFLATE(NCID, TID, 1, 1, 1))
      CALL OK(NF_ENDDEF(NCID))
      START(1) = 1
      COUNT(1) = N
      COUNT(2) = 1
      DO 20 R = 1, 3
         DO 10 I = 1, N
            T(I) = R + I / 8.0
            K(I) = R * I
   10    CONTINUE
         START(2) = R
         CALL OK(NF_PUT_VARA_REAL(NCID, TID, START, COUNT, T))
         CALL OK(NF_PUT_VARA_INT(NCID, KID, START, COUNT, K))
   20 CONTINUE
      CALL OK(NF_GET_VARA_REAL(NCID, TID, START, COUNT, BACK))
      DO 30 I = 1, N
         IF (ABS(BACK(I) - T(I)) .GT. 0) STOP 2
   30 CONTINUE
      CALL OK(NF_CLOSE(NCID))
      END

      SUBROUTINE OK(STATUS)
      INTEGER STATUS
      IF (STATUS .EQ. 0) RETURN
      PRINT *, 'netCDF status', STATUS
      STOP 1
      END
